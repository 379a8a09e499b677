//! Handles for experiments on the runtime itself.

#[doc(hidden)]
pub use super::probes::*;
pub use crate::diagnostics::live::LiveView;
pub use crate::sched::knobs::{async_preemption, set_async_preemption};
pub use crate::sched::watchdog::with_watchdog;

use crate::sched::knobs;
use core::time::Duration;
use gokern_abi::settings::THRESHOLD_MICROS;

/// Sets how long a goroutine may hold its P while work waits, as `preemptus` does.
///
/// # Panics
/// Unless it is from 20 µs to 60 s.
#[track_caller]
pub fn set_threshold(threshold: Duration) {
    let is_allowed =
        threshold.as_micros().try_into().is_ok_and(|it| THRESHOLD_MICROS.contains(&it));
    assert!(is_allowed, "a threshold of {threshold:?} is not from 20 µs to 60 s");
    knobs::set_threshold(threshold.as_nanos() as u64);
}
