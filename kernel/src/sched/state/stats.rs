//! What the scheduler counts.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A count with one writer, so that adding takes no locked instruction.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn bump(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Release);
    }

    /// Undoes a [`Self::bump`].
    pub fn take_back(&self) {
        self.0.store(self.0.load(Relaxed) - 1, Release);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// One P's share of [`Stats`].
        #[derive(Default)]
        pub struct Counters {
            $(pub $name: Counter,)*
        }

        /// What all Ps have done since boot. Subtract two to see what happened between.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Stats {
            pub(crate) fn sum<'a>(shares: impl Iterator<Item = &'a Counters> + Clone) -> Self {
                Self { $($name: shares.clone().map(|share| share.$name.get()).sum(),)* }
            }
        }

        impl core::ops::Sub for Stats {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                Self { $($name: self.$name.saturating_sub(earlier.$name),)* }
            }
        }
    };
}

counters! {
    /// Goroutines stopped by a poisoned prologue check.
    prologue_preemptions,
    /// Goroutines stopped by an IPI that injected `async_preempt`.
    async_preemptions,
    /// Goroutines stopped as they left a runtime lock or `no_preempt`.
    deferred_preemptions,
    /// Preemption IPIs that arrived, wanted or not.
    signals,
    /// IPIs refused because the instruction was not a safe point.
    refused_unsafe_point,
    /// IPIs refused because the stack was at its limit.
    refused_stack,
    /// IPIs refused under a runtime lock or `no_preempt`.
    refused_lock,
    /// Times that one P took work from another.
    steals,
    /// Times that the world was stopped.
    pauses,
    /// Sysmon's visits to running Ps.
    sysmon_visits,
    /// Times that a core halted for lack of work.
    halts,
    // Summed before `spawned`, so that the difference is never negative.
    /// Goroutines that have returned.
    finished,
    /// Goroutines created, `main` included.
    spawned,
}
