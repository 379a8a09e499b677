//! Measuring how far a starting core's TSC is from the first core's.
//!
//! Each of the two publishes its TSC again and again, and compares the other's last
//! with its own. What it read was published earlier, so each comparison bounds the
//! skew from one side. A stall only loosens a bound, and neither core waits.

use crate::arch::timestamp;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI64, AtomicU64};

const ROUNDS: usize = 256;
const UNPUBLISHED: u64 = 0;

struct Side {
    published: AtomicU64,
    /// This side's TSC is ahead of the other's by no more than this.
    lead: AtomicI64,
}

static FIRST: Side = Side::new();
static STARTING: Side = Side::new();

impl Side {
    const fn new() -> Self {
        Self { published: AtomicU64::new(UNPUBLISHED), lead: AtomicI64::new(i64::MAX) }
    }

    fn compare_with(&self, other: &Self) {
        let (theirs, ours) = (other.published.load(Acquire), timestamp());
        self.published.store(ours, Release);
        if theirs != UNPUBLISHED {
            self.lead.fetch_min(ours.wrapping_sub(theirs).cast_signed(), Relaxed);
        }
    }
}

/// The first core's side of one measurement.
pub struct Measurement(());

impl Measurement {
    /// Called before the other core starts.
    pub fn begin() -> Self {
        STARTING.published.store(UNPUBLISHED, Relaxed);
        [&FIRST, &STARTING].iter().for_each(|side| side.lead.store(i64::MAX, Relaxed));
        FIRST.compare_with(&STARTING);
        Self(())
    }

    /// Called as often as possible while it starts.
    pub fn sample(&self) {
        FIRST.compare_with(&STARTING);
    }

    /// The cycles by which the other core, now online, is ahead. That is zero unless
    /// time was seen to run backward between the two.
    pub fn finish(self) -> i64 {
        self.sample();
        let (at_least, at_most) = (-FIRST.lead.load(Relaxed), STARTING.lead.load(Relaxed));
        if (at_least..=at_most).contains(&0) { 0 } else { at_least.midpoint(at_most) }
    }
}

/// The starting core's side, before it comes online.
pub fn take_part() {
    (0..ROUNDS).for_each(|_| STARTING.compare_with(&FIRST));
}
