//! The collector's counters, and the line that `GODEBUG=gctrace=1` prints.

use super::pacer::{self, Budget};
use super::roots;
use crate::cpu::SpinLock;
use crate::eprintln;
use crate::sched::knobs::gomaxprocs;
use crate::time::{Duration, Instant};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

/// How many collections have ended their marking. It changes only while the world is stopped.
pub static CYCLE_COUNT: AtomicU64 = AtomicU64::new(0);
/// The bytes that allocating goroutines have marked.
pub static ASSISTED_BYTES: AtomicUsize = AtomicUsize::new(0);
pub static PAUSES: SpinLock<Pauses> =
    SpinLock::new(Pauses { worst: Duration::ZERO, total: Duration::ZERO });

pub struct Pauses {
    pub worst: Duration,
    pub total: Duration,
}

/// The collector's counters. Sizes are in bytes, as rounded up by the allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// How many collections there have been.
    pub collections: u64,
    /// What the last one found alive.
    pub live: usize,
    /// That, and what has been allocated since it began.
    pub in_use: usize,
    /// The size by which the next should end.
    pub goal: usize,
    /// How much allocating goroutines have had to mark, in all.
    pub assisted: usize,
    /// The longest pause, from asking the world to stop until its restart.
    pub worst_pause: Duration,
    /// The sum of the pauses.
    pub total_pause: Duration,
}

/// The collector's counters.
pub fn stats() -> Stats {
    let Pauses { worst: worst_pause, total: total_pause } = *PAUSES.lock();
    Stats {
        collections: CYCLE_COUNT.load(Relaxed),
        live: pacer::get_live_bytes(),
        in_use: pacer::get_in_use_bytes(),
        goal: Budget::now().get_goal(),
        assisted: ASSISTED_BYTES.load(Relaxed),
        worst_pause,
        total_pause,
    }
}

/// What `gctrace=1` says of one collection.
pub struct CycleTrace {
    started_at: Instant,
    is_forced: bool,
    goal: usize,
    heap_before: usize,
    pub heap_after: usize,
    pub first_pause: Duration,
    pub later_pauses: Duration,
}

impl CycleTrace {
    pub fn begin(is_forced: bool) -> Self {
        Self {
            started_at: Instant::now(),
            is_forced,
            goal: Budget::now().get_goal(),
            heap_before: pacer::get_in_use_bytes(),
            heap_after: 0,
            first_pause: Duration::ZERO,
            later_pauses: Duration::ZERO,
        }
    }

    #[cold]
    pub fn print(&self) {
        let marking =
            self.started_at.elapsed().saturating_sub(self.first_pause + self.later_pauses);
        let [first, marking, later] =
            [self.first_pause, marking, self.later_pauses].map(|time| time.as_secs_f64() * 1e3);
        let sizes = [
            self.heap_before,
            self.heap_after,
            pacer::get_live_bytes(),
            self.goal,
            roots::get_table_bytes(),
        ];
        let [before, after, live, goal, roots] =
            sizes.map(|bytes| bytes as f64 / f64::from(1 << 20));
        eprintln!(
            "gc {} @{:.3}s: {first:.3}+{marking:.3}+{later:.3} ms clock, \
             {before:.1}->{after:.1}->{live:.1} MB, {goal:.1} MB goal, {roots:.1} MB roots, {} P{}",
            CYCLE_COUNT.load(Relaxed),
            (self.started_at - Instant::at(0)).as_secs_f64(),
            gomaxprocs(),
            if self.is_forced { " (forced)" } else { "" },
        );
    }
}
