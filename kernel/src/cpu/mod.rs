//! The cores, and the tokens and locks that make per-core and shared state safe.
//!
//! Lock order, outermost first: a primitive's own lock where it arms a timer, a timer
//! heap, a primitive's wait list, a shared run queue, the loans, the unmapped stacks, the
//! stacks' layout, a shelf of stacks or a size class, a class of heap slots, the frame
//! allocator. The console's lock takes no other.

mod lazy;
mod preempt_off;
mod spin_lock;
pub mod tlb;

pub use lazy::Lazy;
pub use preempt_off::{PreemptOff, ProgramOff, can_block, is_in_runtime, no_preempt};
pub use spin_lock::{SpinGuard, SpinLock};

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

static ONLINE: AtomicUsize = AtomicUsize::new(0);

/// How many cores take interrupts. They are numbered from zero.
pub fn online() -> usize {
    ONLINE.load(Acquire)
}

/// Counts this core, which is the next in number, as online.
pub fn come_online() {
    ONLINE.fetch_add(1, Release);
}

/// The online cores other than this one.
pub fn others(here: &PreemptOff) -> impl Iterator<Item = usize> + Clone + use<> {
    let this = here.core();
    (0..online()).filter(move |&core| core != this)
}
