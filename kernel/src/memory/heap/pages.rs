//! The choice between the two kinds of extent.
//!
//! A direct extent needs no page table and no TLB shootdown, so it is preferred. A mapped
//! extent needs no adjacent frames. The address tells which kind an extent is.
//!
//! Every operation can be preempted between steps. An extent is published in `owners` or
//! `slots` only after its pages are mapped, and withdrawn before they are unmapped.
//! `alignment` is in pages throughout.

use super::extent::Kind;
use super::slots::Slot;
use super::{direct, mapped};
use crate::memory::OutOfMemory;

/// Returns the address of a new extent.
pub fn allocate(kind: Kind, page_count: usize, alignment: usize) -> Result<usize, OutOfMemory> {
    direct::allocate(kind, page_count, alignment)
        .or_else(|OutOfMemory| mapped::allocate(kind, page_count, alignment))
}

/// # Safety
/// The caller owns the extent of `page_count` pages at `start`, and does not use it again.
pub unsafe fn free(start: usize, page_count: usize) {
    // SAFETY: the caller's promise, and only mapped extents are in slots.
    unsafe {
        match Slot::containing(start) {
            Some(slot) => mapped::free(slot, page_count),
            None => direct::free(start, page_count),
        }
    }
}

/// Resizes a large block in place. Returns `false`, with the block unchanged, if it cannot.
///
/// # Safety
/// The caller owns the large block of `page_count` pages at `start`. On success, it uses
/// nothing past `new_page_count` pages.
pub unsafe fn resize(start: usize, page_count: usize, new_page_count: usize) -> bool {
    // SAFETY: the caller's promise, and only mapped extents are in slots.
    page_count == new_page_count
        || unsafe {
            match Slot::containing(start) {
                Some(slot) => mapped::resize(slot, page_count, new_page_count),
                None => direct::resize(start, page_count, new_page_count),
            }
        }
}

/// Resizes a large block without copying, and returns its address. On failure the block
/// is unchanged.
///
/// # Safety
/// As for [`resize`]. On success, the caller uses only the returned address.
pub unsafe fn remap(
    start: usize,
    page_count: usize,
    new_page_count: usize,
    alignment: usize,
) -> Result<usize, OutOfMemory> {
    // SAFETY: the caller's promise, and a failed `resize` changes nothing.
    unsafe {
        if resize(start, page_count, new_page_count) {
            return Ok(start);
        }
        match Slot::containing(start) {
            Some(slot) => mapped::move_from_slot(slot, page_count, new_page_count, alignment),
            // A direct block can always shrink in place, so this one grows.
            None => mapped::move_from_direct(start, page_count, new_page_count, alignment),
        }
    }
}
