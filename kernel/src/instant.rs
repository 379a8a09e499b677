//! The monotonic clock.

use crate::machine::clock::{self, NEVER, Nanos};
use core::fmt;
use core::ops::{Add, AddAssign, Sub, SubAssign};
use core::time::Duration;

/// A moment on a clock that never goes back, as in `std`. It spans 292 years on
/// either side of boot; adding more than that stops at the end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(i64);

impl Instant {
    /// The present.
    #[inline]
    pub fn now() -> Self {
        Self::at(clock::now())
    }

    #[inline]
    pub(crate) fn at(since_boot: Nanos) -> Self {
        Self(since_boot.try_into().unwrap_or(i64::MAX))
    }

    /// As a deadline, which is always before [`NEVER`].
    #[inline]
    pub(crate) fn deadline(self) -> Nanos {
        const { assert!((i64::MAX as Nanos) < NEVER) };
        self.0.try_into().unwrap_or(0)
    }

    /// The time since this moment.
    #[inline]
    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// The time from `earlier` to this moment, or zero if it is not earlier.
    #[inline]
    pub fn duration_since(&self, earlier: Self) -> Duration {
        self.checked_duration_since(earlier).unwrap_or_default()
    }

    /// The same as [`Self::duration_since`].
    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }

    /// The time from `earlier` to this moment, unless it is later.
    #[inline]
    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        (earlier <= *self).then(|| Duration::from_nanos(self.0.abs_diff(earlier.0)))
    }

    /// The moment `duration` later, if the clock reaches it.
    #[inline]
    pub fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add_unsigned(duration.as_nanos().try_into().ok()?).map(Self)
    }

    /// The moment `duration` earlier, if the clock reaches it.
    pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub_unsigned(duration.as_nanos().try_into().ok()?).map(Self)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        self.checked_add(duration).unwrap_or(Self(i64::MAX))
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        self.checked_sub(duration).unwrap_or(Self(i64::MIN))
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { '-' } else { '+' };
        write!(f, "Instant(boot {sign} {:?})", Duration::from_nanos(self.0.unsigned_abs()))
    }
}
