//! How much runs and waits, as seen from outside without a lock.

use crate::machine::clock::Nanos;
use crate::sched::state::attention::RETIRED;
use crate::sched::state::global_queue::{GLOBAL, URGENT};
use crate::sched::state::idle;
use crate::sched::state::processor::{self, Processor, Status};
use crate::sched::state::stats::Stats;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

/// How many goroutines the kernel has started for itself. They never end.
pub static OWN_GOROUTINES: AtomicU64 = AtomicU64::new(0);

/// How many goroutines the program has, `main` included.
pub fn num_goroutine() -> usize {
    let (own, stats) = (OWN_GOROUTINES.load(SeqCst), stats());
    stats.spawned.saturating_sub(stats.finished + own) as usize
}

/// The scheduler's counters.
pub fn stats() -> Stats {
    Stats::sum(processor::all().iter().map(|p| &p.counters))
}

/// The Ps within `GOMAXPROCS`.
pub fn active() -> impl Iterator<Item = &'static Processor> {
    processor::all().iter().filter(|p| !p.needs(RETIRED))
}

pub fn is_idle(p: &Processor) -> bool {
    p.is(Status::Idle)
}

/// How many Ps are awake and looking for work.
pub fn searching() -> u32 {
    idle::CORES.searchers()
}

/// The runnable goroutines that wait at `p`.
pub fn queued_at(p: &Processor) -> usize {
    p.queue.ring_len() as usize + usize::from(p.queue.has_next()) + p.pinned.len() + p.urgent.len()
}

/// Those that wait for any P.
pub fn queued_globally() -> usize {
    GLOBAL.len() + URGENT.len()
}

/// How late the earliest alarm is that has not rung.
pub fn overdue(now: Nanos) -> Nanos {
    processor::all().iter().map(|p| now.saturating_sub(p.timers.next())).max().unwrap_or(0)
}
