//! Clocks, sleeping and timers.

mod sleep;
mod system_time;
mod timer;

pub use crate::instant::Instant;
pub use core::time::Duration;
pub use sleep::{sleep, sleep_until};
pub use system_time::{SystemTime, SystemTimeError, UNIX_EPOCH};
pub use timer::{Ticker, Timer, after, after_func};
