//! What a P does when it has no work: steal some, or halt.

use super::pause;
use crate::machine::clock::{self, MICROSECOND, Nanos};
use crate::sched::observe::trace::{self, Event};
use crate::sched::state::attention::{PINNED, RESCHEDULE, RETIRED, STOP, WAKEUPS_DUE};
use crate::sched::state::goroutine::Runnable;
use crate::sched::state::processor::{self, Local, Processor};
use crate::sched::state::{global_queue, idle, knobs};
use crate::sched::wake::alarm;

/// How long a P has to run its own `runnext` before a thief may.
const RUNNEXT_GRACE: Nanos = 3 * MICROSECOND;
/// How long the last searcher goes on after the last sign of work. Waking costs more.
const LINGER: Nanos = 20 * MICROSECOND;

/// Waits for a goroutine. Gives up if the P is stopped, retired or has work in a lane.
#[inline(never)]
pub fn until_found(p: Local<'_>) -> Option<Runnable> {
    let must_leave = || p.needs(STOP | RETIRED | RESCHEDULE | PINNED);
    idle::CORES.begin_search();
    let found = loop {
        let found = search(p, must_leave);
        if found.is_some() || must_leave() {
            break found;
        }
        let stays_idle = || {
            idle::CORES.is_sleeping(p.id) && !p.needs(WAKEUPS_DUE | RETIRED | RESCHEDULE | PINNED)
        };
        idle::CORES.sleep(p.id, idle::work_waits, || pause::halt(p, stays_idle));
    };
    // Back in the scheduler, a P rings its own alarms and offers what it leaves.
    let own = if found.is_none() { p.id } else { idle::NOBODY };
    if let Some(core) = idle::CORES.end_search(|| idle::work_waits_beyond(own)) {
        idle::wake(core);
    }
    found
}

fn search(p: Local<'_>, must_leave: impl Fn() -> bool) -> Option<Runnable> {
    let mut give_up_at = clock::now() + LINGER;
    while !must_leave() {
        if p.timers.next() <= clock::now() || p.needs(WAKEUPS_DUE) {
            alarm::ring_due(p, &p);
        }
        let own = || p.take_next().or_else(|| p.pop());
        let found = own().or_else(|| global_queue::refill(p));
        if found.is_some() || must_leave() {
            return found;
        }
        for victim in victims(p) {
            if victim.needs(WAKEUPS_DUE) {
                alarm::ring_due(p, victim);
            } else if let count @ 1.. = p.own_queue().steal_half(&victim.queue) {
                count_steal(p, victim, count as usize);
            }
            if let Some(found) = own() {
                return Some(found);
            }
        }
        if victims(p).any(|victim| victim.queue.has_next()) {
            give_up_at = clock::now() + LINGER;
            if let Some(found) = victims(p)
                .find_map(|victim| steal_runnext(victim).inspect(|_| count_steal(p, victim, 1)))
            {
                return Some(found);
            }
        }
        if knobs::gomaxprocs() == 1 || idle::CORES.searchers() > 1 || clock::now() > give_up_at {
            break;
        }
        core::hint::spin_loop();
    }
    None
}

fn count_steal(p: Local<'_>, victim: &Processor, count: usize) {
    p.counters.steals.bump();
    trace::note(&p, || Event::Steal { victim: victim.id, count });
}

/// The other Ps that offer their work, from a random one onward.
fn victims(p: Local<'_>) -> impl Iterator<Item = &'static Processor> {
    let all = processor::all();
    let (before, after) = all.split_at(p.random() as usize % all.len());
    after
        .iter()
        .chain(before)
        .filter(move |victim| victim.id != p.id && !idle::is_silent(victim.id))
}

/// A goroutine that wakes another usually parks at once, and the pair are faster on
/// one core. So `runnext` is only taken from a P that has stopped switching.
fn steal_runnext(victim: &Processor) -> Option<Runnable> {
    let dispatches = victim.dispatches.get();
    if !victim.queue.has_next() {
        return None;
    }
    clock::spin_for(RUNNEXT_GRACE);
    (victim.dispatches.get() == dispatches).then(|| victim.take_next())?
}
