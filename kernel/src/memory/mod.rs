//! Physical frames, and the heap and stacks that are made of them.
//!
//! | Addresses | Hold |
//! |---|---|
//! | the first 32 TiB | nothing, so that null pointers fault |
//! | the rest of the lower half | goroutine stacks |
//! | from `0xffff_8000_0000_0000` | all physical memory, and the heap's blocks of adjacent frames |
//! | from `0xffff_c000_0000_0000` | what the loader mapped |
//! | from `0xffff_e000_0000_0000` | system stacks and devices |
//! | from `0xffff_f400_0000_0000` | the heap's blocks of scattered frames, then their slot tables |
//! | from `0xffff_f500_0000_0000` | the collected heap, then its tables |
//! | from `0xffff_ffff_8000_0000` | the program |

pub mod collector_hooks;
pub mod frames;
pub mod heap;
pub mod permanent;
pub mod stack;

pub use crate::cpu::tlb;

use crate::arch::paging::PAGE_SIZE;

/// No frame was free, or no run of them was long enough.
#[derive(Debug)]
pub struct OutOfMemory;

/// The memory that the allocators manage.
pub fn bytes_total() -> usize {
    frames::total() * PAGE_SIZE
}

/// How much of that was unused a moment ago.
pub fn bytes_free() -> usize {
    frames::free() * PAGE_SIZE
}

/// Calls `attempt`, and once more if it fails, after freeing idle stacks.
/// The caller holds none of this layer's locks.
pub fn reclaiming<T>(
    mut attempt: impl FnMut() -> Result<T, OutOfMemory>,
) -> Result<T, OutOfMemory> {
    attempt().or_else(|OutOfMemory| {
        stack::pool::release_idle();
        attempt()
    })
}
