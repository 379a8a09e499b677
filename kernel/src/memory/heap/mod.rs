//! The heap. Small blocks come from size classes, through a cache on each core.
//! Large ones are whole pages.
//!
//! | Module | Job |
//! |---|---|
//! | `cache`, `span` | Small blocks |
//! | `extent`, `pages` | The pages of a span or a large block, which are direct or mapped |
//! | `direct`, `owners` | Adjacent frames in the physical map, and their index by frame |
//! | `mapped`, `slots`, `mapping` | Scattered frames, their addresses, and their page tables |
//! | `usage` | The count of frames in use |
//! | `walker` | Finding live blocks while the world is stopped |

mod cache;
mod direct;
mod extent;
mod mapped;
mod mapping;
mod owners;
mod pages;
mod slots;
mod span;
mod usage;
pub mod walker;

pub use direct::get_physical_address;
pub use owners::init;
pub use usage::bytes_used;

use crate::arch::paging::PAGE_SIZE;
use crate::cpu::PreemptOff;
use crate::memory;
use core::alloc::Layout;
use core::ptr::NonNull;
use extent::Kind;
use gokern_structures::size_class::SizeClass;

/// A smaller block is copied rather than remapped. A remap executes fewer instructions
/// from a few pages up, but each mapped block later costs every core its TLB.
pub const MIN_REMAP_SIZE: usize = 1 << 20;

/// A block for `layout`, unless memory has run out.
#[inline]
pub fn allocate(layout: Layout, _off: &PreemptOff) -> Option<NonNull<u8>> {
    allocate_preemptibly(layout)
}

/// [`allocate`], with preemption off only for steps of bounded length.
#[inline]
pub fn allocate_preemptibly(layout: Layout) -> Option<NonNull<u8>> {
    match SizeClass::of(layout) {
        Some(class) => cache::of(&PreemptOff::enter()).take(class),
        None => {
            let (page_count, alignment) = (count_pages(layout), get_page_alignment(layout));
            let attempt = || pages::allocate(Kind::Large, page_count, alignment);
            memory::reclaiming(attempt).ok().map(to_pointer)
        }
    }
}

/// [`allocate`], if this core has such a block at hand.
#[inline]
pub fn allocate_cached(layout: Layout, off: &PreemptOff) -> Option<NonNull<u8>> {
    cache::of(off).pop(SizeClass::of(layout)?)
}

/// Gives `block` the size in `new_layout`, if that can be done at the same address.
///
/// # Safety
/// It was allocated with `layout`, whose alignment `new_layout` has. On success,
/// `new_layout` is its layout from now on.
#[inline]
pub unsafe fn resize(block: NonNull<u8>, layout: Layout, new_layout: Layout) -> bool {
    match (SizeClass::of(layout), SizeClass::of(new_layout)) {
        // SAFETY: the caller's promise, and without a class it is a large block.
        (None, None) => unsafe {
            pages::resize(block.addr().get(), count_pages(layout), count_pages(new_layout))
        },
        (old_class, new_class) => old_class == new_class,
    }
}

/// [`resize`], but moves the block's frames to another address if necessary. Fails, with
/// the block unchanged, if either layout is small or memory has run out.
///
/// # Safety
/// As for [`resize`]. On success, only the returned pointer is used.
pub unsafe fn remap(block: NonNull<u8>, layout: Layout, new_layout: Layout) -> Option<NonNull<u8>> {
    if SizeClass::of(layout).is_some() || SizeClass::of(new_layout).is_some() {
        return None;
    }
    let (start, alignment) = (block.addr().get(), get_page_alignment(layout));
    // SAFETY: the caller's promise, and without a class it is a large block.
    let attempt =
        || unsafe { pages::remap(start, count_pages(layout), count_pages(new_layout), alignment) };
    memory::reclaiming(attempt).ok().map(to_pointer)
}

/// # Safety
/// `block` was allocated with `layout`, and is not used again.
#[inline]
pub unsafe fn free(block: NonNull<u8>, layout: Layout, off: &PreemptOff) {
    // SAFETY: the same layout leads to the side that made the block.
    unsafe {
        match SizeClass::of(layout) {
            Some(class) => cache::of(off).give(class, block),
            None => pages::free(block.addr().get(), count_pages(layout)),
        }
    }
}

/// [`free`], with preemption off only for steps of bounded length.
///
/// # Safety
/// As for [`free`].
#[inline]
pub unsafe fn free_preemptibly(block: NonNull<u8>, layout: Layout) {
    // SAFETY: the same layout leads to the side that made the block.
    unsafe {
        match SizeClass::of(layout) {
            Some(class) => cache::of(&PreemptOff::enter()).give(class, block),
            None => pages::free(block.addr().get(), count_pages(layout)),
        }
    }
}

#[inline]
fn count_pages(layout: Layout) -> usize {
    layout.size().div_ceil(PAGE_SIZE)
}

/// The alignment of `layout`, in pages.
#[inline]
fn get_page_alignment(layout: Layout) -> usize {
    layout.align().div_ceil(PAGE_SIZE)
}

#[inline]
fn to_pointer(address: usize) -> NonNull<u8> {
    NonNull::new(core::ptr::with_exposed_provenance_mut(address)).expect("a heap address is not 0")
}

/// The numbers of the bits that are set, lowest first.
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}
