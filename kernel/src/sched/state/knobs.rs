//! The scheduler's settings, which can change while it runs.

use crate::machine::clock::{MICROSECOND, Nanos};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use gokern_abi::settings::Settings;

static GOMAXPROCS: AtomicUsize = AtomicUsize::new(1);
static ASYNC_PREEMPTION: AtomicBool = AtomicBool::new(true);
static THRESHOLD: AtomicU64 = AtomicU64::new(0);

/// How many urgent goroutines exist. While any does, no alarm waits for a slice to end.
pub static URGENT_GOROUTINES: AtomicUsize = AtomicUsize::new(0);

pub fn init(settings: Settings) {
    set_gomaxprocs(settings.gomaxprocs as usize);
    set_async_preemption(settings.async_preemption);
    THRESHOLD.store(Nanos::from(settings.threshold_micros) * MICROSECOND, Relaxed);
}

/// How many Ps run goroutines.
#[inline]
pub fn gomaxprocs() -> usize {
    GOMAXPROCS.load(Relaxed)
}

/// Only before the Ps start, or while the world is stopped.
pub(in crate::sched) fn set_gomaxprocs(count: usize) {
    GOMAXPROCS.store(count.min(crate::cpu::online()), Relaxed);
}

/// Whether requests to stop are followed by an IPI. `asyncpreemptoff=1` clears it.
pub fn async_preemption() -> bool {
    ASYNC_PREEMPTION.load(Relaxed)
}

/// Switches asynchronous preemption on or off. Prologue checks work either way.
pub fn set_async_preemption(is_on: bool) {
    ASYNC_PREEMPTION.store(is_on, Relaxed);
}

/// How long a goroutine may hold its P while work waits.
pub fn threshold() -> Nanos {
    THRESHOLD.load(Relaxed)
}

pub fn set_threshold(threshold: Nanos) {
    THRESHOLD.store(threshold, Relaxed);
}

#[inline]
pub fn any_is_urgent() -> bool {
    URGENT_GOROUTINES.load(Relaxed) != 0
}
