//! Sleeping.

use super::{Duration, Instant};
use crate::cpu::PreemptOff;
use crate::machine::clock::Nanos;
use crate::sched::alarm::{Alarm, Ring};
use crate::sched::goroutine::WaitReason;
use crate::sched::park::park;
use crate::sched::ready::Wakeup;
use alloc::sync::Arc;

struct Sleeper(Wakeup);

impl Ring for Sleeper {
    fn ring(alarm: Arc<Alarm<Self>>, _: Nanos, off: &PreemptOff) {
        Arc::into_inner(alarm).expect("only the heap holds a sleeper").ringer.0.wake(off);
    }
}

/// Blocks this goroutine for at least `duration`. Zero returns at once.
pub fn sleep(duration: Duration) {
    if !duration.is_zero() {
        park_until(Instant::now() + duration);
    }
}

/// Blocks this goroutine until `deadline`, unless that has passed.
pub fn sleep_until(deadline: Instant) {
    if Instant::now() < deadline {
        park_until(deadline);
    }
}

fn park_until(deadline: Instant) {
    drop(park(PreemptOff::enter(), WaitReason::Sleep, |wakeup| {
        Alarm::new(Sleeper(wakeup)).start(deadline.deadline())
    }));
}
