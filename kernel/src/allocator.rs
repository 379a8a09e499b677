//! What `Box` and `Vec` call: the heap, and when memory is short, stack packing.

use crate::cpu::PreemptOff;
use crate::memory::heap;
use crate::sched::{packing, report};
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: the heap honours size and alignment, and never unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let cached = heap::allocate_cached(layout, &PreemptOff::enter());
        cached.or_else(|| packing::allocate(layout)).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the trait's contract.
        unsafe { heap::free_preemptibly(NonNull::new_unchecked(block), layout) };
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the trait's contract makes the new layout valid and `block` ours.
        // Copying happens with preemption on.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(new_size, layout.align());
            let kept_size = layout.size().min(new_size);
            if kept_size >= heap::MIN_REMAP_SIZE
                && let Some(moved) = NonNull::new(remap(block, layout, new_layout))
            {
                return moved.as_ptr();
            }
            if new_size > layout.size() {
                packing::before_taking(new_size - layout.size());
            }
            if heap::resize(NonNull::new_unchecked(block), layout, new_layout) {
                return block;
            }
            let moved = self.alloc(new_layout);
            if moved.is_null() {
                // A copy needs memory for both blocks, and a remap only for the difference.
                return remap(block, layout, new_layout);
            }
            moved.copy_from_nonoverlapping(block, kept_size);
            self.dealloc(block, layout);
            moved
        }
    }
}

/// [`heap::remap`], with stack packing if memory is short. Returns null on failure.
///
/// # Safety
/// As for [`heap::remap`].
#[cold]
unsafe fn remap(block: *mut u8, layout: Layout, new_layout: Layout) -> *mut u8 {
    // SAFETY: the caller's promise, and a failed attempt leaves the block unchanged.
    let attempt = || unsafe { heap::remap(NonNull::new_unchecked(block), layout, new_layout) };
    let added_size = new_layout.size().saturating_sub(layout.size());
    packing::making_room(added_size, attempt).map_or(ptr::null_mut(), NonNull::as_ptr)
}

#[alloc_error_handler]
fn on_failure(layout: Layout) -> ! {
    report::out_of_memory(layout.size(), "the heap")
}
