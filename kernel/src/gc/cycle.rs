//! The phases of a collection. Any goroutine may do any part, and none is kept for the purpose.
//!
//! ```text
//! update edge lists | first pause | mark | second pause | sweep, and run destructors
//! ```
//!
//! The pauses only switch the write barrier and flush the allocation caches, so their length does
//! not depend on the heap, the roots or the goroutines.

use super::edge_list::EdgeListUpdate;
use super::heap::{cache, colors, spans};
use super::pacer::{self, Budget};
use super::stats::{ASSISTED_BYTES, CYCLE_COUNT, CycleTrace, PAUSES};
use super::{mark, roots, sweep, work};
use crate::cpu::{PreemptOff, can_block};
use crate::sched::knobs::gomaxprocs;
use crate::sched::park::yield_now;
use crate::sched::report;
use crate::sched::spawn::Builder;
use crate::sched::world::stop_the_world;
use crate::sync::{Mutex, MutexGuard};
use crate::time::{Duration, Instant, sleep};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

/// A background marker is started for this many Ps, as Go gives marking a quarter.
const PS_PER_MARKER: usize = 4;
/// An allocator updates one mutex or slot for this many bytes that it has allocated.
const BYTES_PER_EDGE_UPDATE: usize = 4;
/// A marker that waits for others' work yields this often, and then sleeps. Only a sleep lets a
/// preempted marker run if the one that waits is urgent.
const YIELDS_PER_SLEEP: usize = 16;
const SLEEP_DURATION: Duration = Duration::from_micros(20);

/// Held to update edge lists, to begin or end marking, and to shrink the root table.
static CYCLE: Mutex<Cycle> = Mutex::new(Cycle { edge_update: EdgeListUpdate::NEW, trace: None });

struct Cycle {
    edge_update: EdgeListUpdate,
    /// `Some` while marking is on.
    trace: Option<CycleTrace>,
}

/// Runs a whole collection, and returns when it has swept. Destructors run afterwards:
/// see [`crate::gc::wait_for_destructors`].
///
/// It stops the world, so with `asyncpreemptoff=1` a loop without calls hangs it.
/// It blocks, which is fatal inside `no_preempt` and `stop_the_world`.
pub fn collect() {
    finish_cycle(begin_forced_cycle());
}

/// Whether the caller can wait for a collection. The collector's own allocations cannot.
pub fn can_collect() -> bool {
    can_block() && !CYCLE.is_held_by_caller()
}

/// Begins a collection that finds every object that is dead now, and returns its number.
pub fn begin_forced_cycle() -> u64 {
    /// The last collection whose update of edge lists left no idle mutex out.
    static LAST_FORCED_CYCLE: AtomicU64 = AtomicU64::new(0);

    if !can_block() {
        report::fatal(format_args!("blocking inside no_preempt or stop_the_world: runtime::gc"));
    }
    let earlier_cycle = {
        let _cycle = CYCLE.lock();
        get_current_cycle() - u64::from(!colors::is_marking())
    };
    loop {
        let mut cycle = CYCLE.lock();
        // Callers that arrive together share a collection.
        if LAST_FORCED_CYCLE.load(Relaxed) > earlier_cycle {
            return LAST_FORCED_CYCLE.load(Relaxed);
        }
        let number = get_current_cycle();
        if colors::is_marking() {
            drop(cycle);
            mark_until_ended(number);
            continue;
        }
        // A pass that has begun may have gone by a mutex that was dirtied since.
        for _ in 0..1 + u8::from(cycle.edge_update.has_begun()) {
            // SAFETY: marking is off, and `cycle` keeps it from beginning.
            unsafe { cycle.edge_update.run(usize::MAX, true) };
        }
        LAST_FORCED_CYCLE.store(number, Relaxed);
        begin_marking(cycle, true);
        return number;
    }
}

/// Works until collection `number` has been marked and swept, and gives spare memory back.
pub fn finish_cycle(number: u64) {
    mark_until_ended(number);
    sweep::finish();
    let cycle = CYCLE.lock();
    if !colors::is_marking() {
        // SAFETY: marking is off, and `cycle` keeps it from beginning.
        unsafe { roots::free_unused_spans() };
        drop(cycle);
        work::free_surplus_buffers();
        let goal = Budget::now().get_goal() + roots::get_table_bytes();
        spans::trim_to(goal + goal / 8);
    }
}

/// Does the collector's share of work for an allocation of `bytes` (Go's `gcAssistAlloc`).
pub fn assist_allocation(bytes: usize) {
    if !can_collect() {
        return;
    }
    if !colors::is_marking() && Budget::now().is_collection_due() {
        advance_to_marking(bytes);
    }
    let number = get_current_cycle();
    if colors::is_marking() {
        let budget = Budget::now();
        let assist_bytes =
            if budget.is_spent() { usize::MAX } else { budget.get_assist_bytes(bytes) };
        ASSISTED_BYTES.fetch_add(mark_up_to(number, assist_bytes), Relaxed);
    }
}

/// For a caller that cannot block: has another goroutine run a collection, if one is due. Returns
/// whether that goroutine is at work.
pub fn request_collection() -> bool {
    static IS_REQUESTED: AtomicBool = AtomicBool::new(false);
    if Budget::now().is_collection_due() && !IS_REQUESTED.swap(true, Relaxed) {
        Builder::new().name("gc marker").go_detached(|| {
            let number = get_current_cycle();
            assist_allocation(usize::MAX);
            if colors::is_marking() || get_current_cycle() > number {
                finish_cycle(number);
            }
            IS_REQUESTED.store(false, Relaxed);
        });
    }
    IS_REQUESTED.load(Relaxed)
}

/// The number of the collection that is marking, or else of the next.
fn get_current_cycle() -> u64 {
    CYCLE_COUNT.load(Relaxed) + 1
}

/// Does the work that precedes marking in proportion to `bytes`, and when none is left begins it.
fn advance_to_marking(bytes: usize) {
    sweep::finish();
    let is_spent = Budget::now().is_spent();
    let Some(mut cycle) = (if is_spent { Some(CYCLE.lock()) } else { CYCLE.try_lock() }) else {
        return;
    };
    if colors::is_marking() || !Budget::now().is_collection_due() {
        return;
    }
    let max_count = if is_spent { usize::MAX } else { bytes / BYTES_PER_EDGE_UPDATE };
    // SAFETY: marking is off, and `cycle` keeps it from beginning.
    if unsafe { cycle.edge_update.run(max_count, false) } {
        let number = get_current_cycle();
        begin_marking(cycle, false);
        for _ in 0..gomaxprocs().div_ceil(PS_PER_MARKER) {
            Builder::new().name("gc marker").go_detached(move || finish_cycle(number));
        }
    }
}

fn mark_until_ended(number: u64) {
    mark_up_to(number, usize::MAX);
}

/// Marks until that comes to `max_bytes`, or collection `number` has ended its marking. While
/// other markers have all the work, it waits only if `max_bytes` is `usize::MAX`.
fn mark_up_to(number: u64, max_bytes: usize) -> usize {
    let (mut marked_bytes, mut wait_count) = (0, 0);
    while marked_bytes < max_bytes && get_current_cycle() <= number {
        match mark::run_step() {
            Some(bytes) => (marked_bytes, wait_count) = (marked_bytes + bytes, 0),
            None if mark::is_complete() => try_end_marking(number),
            None if max_bytes != usize::MAX => break,
            None => {
                wait_count += 1;
                if wait_count % YIELDS_PER_SLEEP == 0 { sleep(SLEEP_DURATION) } else { yield_now() }
            }
        }
    }
    marked_bytes
}

/// Marking is off.
fn begin_marking(mut cycle: MutexGuard<'_, Cycle>, is_forced: bool) {
    sweep::finish();
    let trace = cycle.trace.insert(CycleTrace::begin(is_forced));
    trace.first_pause = run_in_pause(|off| {
        pacer::record_mark_start();
        // SAFETY: the world is stopped. Every span was swept above, and `cycle` keeps a new sweep
        // from beginning.
        unsafe {
            cache::flush_all();
            mark::begin(off);
        }
    });
}

/// The barrier may have added work by the time that the world has stopped, and marking then goes on.
fn try_end_marking(number: u64) {
    let mut cycle = CYCLE.lock();
    let is_ready = get_current_cycle() == number && mark::is_complete();
    let Some(trace) = cycle.trace.as_mut().filter(|_| is_ready) else { return };
    trace.later_pauses += run_in_pause(|_| {
        if mark::is_complete() {
            // SAFETY: the world is stopped, marking is on, and no work is left.
            unsafe {
                colors::end_marking();
                cache::flush_all();
                sweep::begin();
            }
            trace.heap_after = pacer::get_in_use_bytes();
            pacer::record_mark_termination();
            CYCLE_COUNT.fetch_add(1, Relaxed);
        }
    });
    let ended = cycle.trace.take_if(|_| !colors::is_marking());
    ended.filter(|_| pacer::get_settings().gc_trace).inspect(CycleTrace::print);
}

/// Runs `work` while the world is stopped, and returns the length of the pause.
fn run_in_pause(work: impl FnOnce(&PreemptOff)) -> Duration {
    let requested_at = Instant::now();
    let duration = stop_the_world(|| {
        work(&PreemptOff::enter());
        requested_at.elapsed()
    });
    let mut pauses = PAUSES.lock();
    (pauses.worst, pauses.total) = (pauses.worst.max(duration), pauses.total + duration);
    duration
}
