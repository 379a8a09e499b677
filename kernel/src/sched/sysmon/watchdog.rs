//! A way out of the hangs that `asyncpreemptoff=1` allows, on the timer interrupt.

use crate::machine::clock::{self, NEVER, Nanos};
use crate::sched::state::knobs;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

static DEADLINE: AtomicU64 = AtomicU64::new(NEVER);

/// Runs `work`. If that takes longer than `patience`, the timer interrupt switches
/// asynchronous preemption on. Returns the result, and whether that happened.
///
/// There is one watchdog for the whole program, so calls should not overlap.
pub fn with_watchdog<T>(patience: Duration, work: impl FnOnce() -> T) -> (T, bool) {
    DEADLINE.store(clock::after(clock::now(), patience), Relaxed);
    let result = work();
    (result, DEADLINE.swap(NEVER, Relaxed) == NEVER)
}

#[inline]
pub(in crate::sched) fn check(now: Nanos) {
    let deadline = DEADLINE.load(Relaxed);
    if deadline <= now && DEADLINE.compare_exchange(deadline, NEVER, Relaxed, Relaxed).is_ok() {
        knobs::set_async_preemption(true);
    }
}
