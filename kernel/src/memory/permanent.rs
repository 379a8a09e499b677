//! Mappings that last as long as the machine runs: system stacks and devices.

use super::frames;
use crate::arch::paging::{PAGE_SIZE, Use};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

static NEXT: AtomicUsize = AtomicUsize::new(0xffff_e000_0000_0000);

/// Fresh addresses for `len` bytes, with an unmapped page on either side.
fn reserve(len: usize) -> usize {
    NEXT.fetch_add(len.next_multiple_of(PAGE_SIZE) + PAGE_SIZE, Relaxed)
}

/// Makes a zeroed stack of `len` bytes, and returns its top.
pub fn stack(len: usize) -> usize {
    let bottom = reserve(len);
    for page in (bottom..bottom + len).step_by(PAGE_SIZE) {
        // SAFETY: the address is fresh.
        frames::with(|frames| unsafe { frames.commit(page) }).expect("too little memory to start");
    }
    // SAFETY: just mapped, and nobody else knows the address.
    unsafe { (bottom as *mut u8).write_bytes(0, len) };
    bottom + len
}

/// Maps `len` bytes of a device's registers, uncached.
///
/// # Safety
/// `physical` is not memory that the frame allocator owns.
pub unsafe fn device(physical: usize, len: usize) -> *mut u8 {
    let offset = physical % PAGE_SIZE;
    let start = reserve(offset + len);
    for page in (0..offset + len).step_by(PAGE_SIZE) {
        // SAFETY: the address is fresh, and the caller vouches for the frame.
        frames::with(|frames| unsafe {
            frames.map(start + page, physical - offset + page, Use::Device)
        })
        .expect("out of memory for a device's page tables");
    }
    (start + offset) as *mut u8
}
