//! What the kernel's own tests need, and no program does.

use crate::arch::apic;
use crate::cpu::{self, PreemptOff};
use crate::memory::heap::walker::HeapWalker;
use crate::sched::world::stop_the_world;
use core::ops::Range;

/// Sends the preemption IPI to P `p`, with no request behind it.
///
/// # Panics
/// If there is no such core.
#[track_caller]
pub fn signal(p: usize) {
    assert!(p < cpu::online(), "there is no P {p}");
    apic::interrupt(p, apic::PREEMPT);
}

/// The heap's live blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LiveBlocks {
    /// How many there are.
    pub count: usize,
    /// Their sizes, as rounded up by the allocator.
    pub bytes: usize,
}

/// Stops the world, and walks the heap.
pub fn live_blocks() -> LiveBlocks {
    let mut live = LiveBlocks::default();
    with_heap_walker(|walker| {
        walker.for_each_block(
            |_| true,
            |block| live = LiveBlocks { count: live.count + 1, bytes: live.bytes + block.len() },
        );
    });
    live
}

/// Stops the world, and finds the live heap block that holds `address`.
pub fn block_containing(address: usize) -> Option<Range<usize>> {
    with_heap_walker(|walker| walker.block_around(address))
}

/// `inspect` does not allocate or free.
fn with_heap_walker<T>(inspect: impl FnOnce(&HeapWalker<'_>) -> T) -> T {
    stop_the_world(|| {
        let off = PreemptOff::enter();
        // SAFETY: the world is stopped, and both callers only do arithmetic.
        inspect(&unsafe { HeapWalker::take(&off) })
    })
}
