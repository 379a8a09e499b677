//! The date and time.

use super::{Duration, Instant};
use crate::cpu::Lazy;
use crate::machine::rtc;
use core::ops::{Add, AddAssign, Sub, SubAssign};
use thiserror::Error;

/// The start of 1970, UTC.
pub const UNIX_EPOCH: SystemTime = SystemTime(0);

/// A moment in UTC, as in `std`.
///
/// The RTC is read once, to the second, and the monotonic clock carries on from there.
/// On a machine without one, time starts at [`UNIX_EPOCH`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SystemTime(i128);

/// The other time was later, by [`Self::duration`].
#[derive(Clone, Debug, Error)]
#[error("the other time was later")]
pub struct SystemTimeError(Duration);

impl SystemTimeError {
    /// How much later.
    pub fn duration(&self) -> Duration {
        self.0
    }
}

impl SystemTime {
    /// The same as [`UNIX_EPOCH`].
    pub const UNIX_EPOCH: Self = UNIX_EPOCH;

    /// The present.
    pub fn now() -> Self {
        static READING: Lazy<(SystemTime, Instant)> = Lazy::new();
        let (then, at) = READING.get_or(|| {
            (UNIX_EPOCH + Duration::from_secs(rtc::unix_seconds().unwrap_or(0)), Instant::now())
        });
        *then + at.elapsed()
    }

    /// The time from `earlier` to this one.
    pub fn duration_since(&self, earlier: Self) -> Result<Duration, SystemTimeError> {
        let distance = Duration::from_nanos_u128(self.0.abs_diff(earlier.0));
        if earlier <= *self { Ok(distance) } else { Err(SystemTimeError(distance)) }
    }

    /// The time since this one.
    pub fn elapsed(&self) -> Result<Duration, SystemTimeError> {
        Self::now().duration_since(*self)
    }

    /// The time `duration` later, if its seconds fit an `i64`.
    pub fn checked_add(&self, duration: Duration) -> Option<Self> {
        Self::checked(self.0 + duration.as_nanos().cast_signed())
    }

    /// The time `duration` earlier, if its seconds fit an `i64`.
    pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
        Self::checked(self.0 - duration.as_nanos().cast_signed())
    }

    fn checked(nanos: i128) -> Option<Self> {
        i64::try_from(nanos.div_euclid(1_000_000_000)).ok().map(|_| Self(nanos))
    }
}

impl Add<Duration> for SystemTime {
    type Output = Self;

    #[track_caller]
    fn add(self, duration: Duration) -> Self {
        self.checked_add(duration).expect("overflow when adding a duration to a SystemTime")
    }
}

impl Sub<Duration> for SystemTime {
    type Output = Self;

    #[track_caller]
    fn sub(self, duration: Duration) -> Self {
        self.checked_sub(duration).expect("overflow when subtracting a duration from a SystemTime")
    }
}

impl AddAssign<Duration> for SystemTime {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for SystemTime {
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}
