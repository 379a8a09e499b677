//! Mapped extents: any frames, at consecutive addresses in a slot.
//!
//! A block moves by having its frames mapped in a second slot. The old addresses stay
//! mapped until the new ones are complete, so a failed move only unmaps the new ones.

use super::extent::Kind;
use super::mapping::{self, FrameOwnership};
use super::owners::{OwnerTable, get_frame};
use super::slots::{self, Slot};
use crate::arch::paging::{self, PAGE_SIZE};
use crate::cpu::PreemptOff;
use crate::memory::{OutOfMemory, frames};
use core::ops::Range;

#[inline(never)]
pub fn allocate(kind: Kind, page_count: usize, alignment: usize) -> Result<usize, OutOfMemory> {
    let slot = allocate_slot(0..page_count, alignment)?;
    slot.publish(kind, page_count);
    Ok(slot.get_address(0))
}

/// # Safety
/// As for [`super::pages::free`], and the extent is in `slot`.
#[inline(never)]
pub unsafe fn free(slot: Slot, page_count: usize) {
    slot.withdraw();
    // SAFETY: the caller gives the pages up, and they are all that the slot maps.
    unsafe { free_slot(slot, 0..page_count, FrameOwnership::Owned) };
}

/// Fails if memory has run out, or the new size belongs in another class of slots.
///
/// # Safety
/// As for [`super::pages::resize`], and the block is in `slot`.
pub unsafe fn resize(slot: Slot, page_count: usize, new_page_count: usize) -> bool {
    if new_page_count < page_count {
        // Blocks that shrank and kept their slots would use up the few large slots.
        if slots::get_class(new_page_count) != slots::get_class(page_count) {
            return false;
        }
        // SAFETY: the caller's promise.
        unsafe { truncate(slot, page_count, new_page_count) };
        return true;
    }
    // SAFETY: the pages are in the caller's slot, past those that are mapped.
    let has_grown = slot.can_hold(new_page_count)
        && unsafe { mapping::commit(get_addresses(slot, page_count..new_page_count)) }.is_ok();
    if has_grown {
        slot.publish(Kind::Large, new_page_count);
    }
    has_grown
}

/// Moves the direct block at `start` to a slot, where it grows.
///
/// # Safety
/// As for [`super::pages::remap`], and `new_page_count` is above `page_count`.
pub unsafe fn move_from_direct(
    start: usize,
    page_count: usize,
    new_page_count: usize,
    alignment: usize,
) -> Result<usize, OutOfMemory> {
    let first = get_frame(start);
    let get_run = |page_index, max_count| first + page_index..first + page_index + max_count;
    // SAFETY: those are the frames of the caller's block.
    let target = unsafe { map_in_new_slot(page_count, new_page_count, alignment, get_run) }?;
    let new_start = get_whole_address(target);
    // A heap walk finds the block exactly once.
    let _off = PreemptOff::enter();
    target.publish(Kind::Large, new_page_count);
    OwnerTable::get().remove(first);
    Ok(new_start)
}

/// Moves the block in `slot` to a slot that suits `new_page_count`. Shrinking never fails.
///
/// # Safety
/// As for [`super::pages::remap`], and the block is in `slot`.
pub unsafe fn move_from_slot(
    slot: Slot,
    page_count: usize,
    new_page_count: usize,
    alignment: usize,
) -> Result<usize, OutOfMemory> {
    let (is_shrinking, kept_count) = (new_page_count < page_count, page_count.min(new_page_count));
    if is_shrinking {
        // SAFETY: the caller's promise, and this function now returns `Ok`.
        unsafe { truncate(slot, page_count, new_page_count) };
    }
    let get_run =
        |page_index, max_count| paging::translate_run(slot.get_address(page_index), max_count);
    // SAFETY: those are the frames of the caller's block.
    let target = match unsafe { map_in_new_slot(kept_count, new_page_count, alignment, get_run) } {
        Ok(target) => target,
        Err(OutOfMemory) if is_shrinking => return Ok(slot.get_address(0)),
        Err(error) => return Err(error),
    };
    let new_start = get_whole_address(target);
    // A heap walk finds the block exactly once, and through either address.
    let off = PreemptOff::enter();
    target.publish(Kind::Large, new_page_count);
    slot.forward_to(target);
    drop(off);
    // SAFETY: the caller gives up the old addresses, and `target` now owns their frames.
    unsafe { free_slot(slot, 0..kept_count, FrameOwnership::Aliased) };
    Ok(new_start)
}

/// The start of `slot`, which the compiler cannot recompute later. Once a block's old address is
/// withdrawn, this is the only pointer through which the leak search can find it.
fn get_whole_address(slot: Slot) -> usize {
    core::hint::black_box(slot.get_address(0))
}

/// Returns an unpublished slot with `page_count` pages mapped. The first `alias_count` have
/// the frames from `get_run`, and the rest have new ones.
///
/// # Safety
/// As for `get_run` in [`mapping::alias`].
unsafe fn map_in_new_slot(
    alias_count: usize,
    page_count: usize,
    alignment: usize,
    get_run: impl Fn(usize, usize) -> Range<usize>,
) -> Result<Slot, OutOfMemory> {
    let slot = allocate_slot(alias_count..page_count, alignment)?;
    // SAFETY: the caller's promise. The slot is ours, and maps only the pages from
    // `alias_count` on, both before `alias` and after it has failed.
    unsafe {
        mapping::alias(get_addresses(slot, 0..alias_count), get_run)
            .inspect_err(|_| free_slot(slot, alias_count..page_count, FrameOwnership::Owned))?;
    }
    Ok(slot)
}

/// Returns an unpublished slot in which exactly `pages` are mapped, to new frames.
fn allocate_slot(pages: Range<usize>, alignment: usize) -> Result<Slot, OutOfMemory> {
    // A request that must fail should not grow a slot table.
    if pages.len() > frames::free() {
        return Err(OutOfMemory);
    }
    let slot = Slot::allocate(pages.end.max(alignment))?;
    // SAFETY: the slot is new and holds `pages`, and a failed `commit` leaves it unmapped.
    unsafe { mapping::commit(get_addresses(slot, pages)).inspect_err(|_| slot.free()) }?;
    Ok(slot)
}

/// # Safety
/// The caller owns `slot`, in which exactly `pages` are mapped. Otherwise as for
/// [`mapping::unmap`].
unsafe fn free_slot(slot: Slot, pages: Range<usize>, ownership: FrameOwnership) {
    // SAFETY: the caller's promise, and `unmap` flushes every TLB.
    unsafe {
        mapping::unmap(get_addresses(slot, pages), ownership);
        slot.free();
    }
}

/// # Safety
/// The caller owns the block in `slot`, and uses nothing past `new_page_count` pages.
unsafe fn truncate(slot: Slot, page_count: usize, new_page_count: usize) {
    slot.publish(Kind::Large, new_page_count);
    // SAFETY: the caller's promise.
    unsafe {
        mapping::unmap(get_addresses(slot, new_page_count..page_count), FrameOwnership::Owned)
    };
}

fn get_addresses(slot: Slot, pages: Range<usize>) -> Range<usize> {
    let start = slot.get_address(pages.start);
    start..start + pages.len() * PAGE_SIZE
}
