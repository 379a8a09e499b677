//! Urgent and pinned goroutines, which wait in lanes of their own and are never stolen.
//!
//! A P with anything to do here has an attention bit raised, so the fast path knows
//! nothing of them.

use super::{budget, loans};
use crate::sched::observe::trace::{self, Event};
use crate::sched::state::attention::{
    LENDING, OVER_BUDGET, PINNED, RESCHEDULE, RETIRED, RUNS_URGENT, SWEEP, TRACING,
};
use crate::sched::state::global_queue::{self, GLOBAL, URGENT};
use crate::sched::state::goroutine::{Goroutine, Runnable};
use crate::sched::state::knobs;
use crate::sched::state::processor::{self, Local, Processor, Status};
use crate::sched::sysmon;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::fence;

/// Where a goroutine joins its lane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Back,
    /// It was stopped with its slice unfinished.
    Front,
}

/// Queues `goroutine` if it belongs in a lane, and returns it if not. Whichever P can
/// run it, this one included, is told to look.
#[inline]
pub fn divert(p: Local<'_>, goroutine: Runnable, place: Place) -> Option<Runnable> {
    let is_urgent = loans::is_urgent(p, &goroutine);
    if !is_urgent && goroutine.class.pin.is_none() {
        return Some(goroutine);
    }
    enqueue(p, goroutine, is_urgent, place);
    None
}

/// [`divert`] for a goroutine that is new or has been woken. One test serves tracing too.
#[inline]
pub fn divert_woken(p: Local<'_>, goroutine: Runnable) -> Option<Runnable> {
    #[cold]
    #[inline(never)]
    fn slowly(p: Local<'_>, goroutine: Runnable) -> Option<Runnable> {
        trace::note(&p, || Event::Wake { goroutine: goroutine.id });
        divert(p, goroutine, Place::Back)
    }

    let is_plain =
        !goroutine.class.is_urgent && !p.needs(LENDING | TRACING) && goroutine.class.pin.is_none();
    if is_plain { Some(goroutine) } else { slowly(p, goroutine) }
}

fn home_of(goroutine: &Goroutine) -> Option<&'static Processor> {
    goroutine.class.pin.map(|pin| &processor::all()[usize::from(pin) % knobs::gomaxprocs()])
}

#[cold]
fn enqueue(p: Local<'_>, goroutine: Runnable, is_urgent: bool, place: Place) {
    let home = home_of(&goroutine);
    let lane = match home {
        None => &URGENT,
        Some(home) if is_urgent => &home.urgent,
        Some(home) => &home.pinned,
    };
    match place {
        Place::Back => lane.push_back(goroutine),
        Place::Front => lane.push_front(goroutine),
    }
    match home {
        Some(home) if is_urgent => summon(p, home),
        Some(home) => {
            if home.id == p.id {
                p.private().turns.pinned_resumes.update(|resumes| resumes || place == Place::Front);
            }
            home.raise(PINNED);
            sysmon::visit_soon(p, home);
        }
        None if !welcomes_urgent(&p) => summon_another(p),
        None => summon(p, &p),
    }
}

/// Whether `p` would turn at once to an urgent goroutine that is not pinned.
fn welcomes_urgent(p: &Processor) -> bool {
    !p.needs(RUNS_URGENT | OVER_BUDGET | RETIRED)
}

fn summon(p: Local<'_>, target: &Processor) {
    if target.id == p.id {
        p.reschedule_soon();
    } else {
        target.raise(RESCHEDULE);
        sysmon::visit_soon(p, target);
    }
}

/// Finds another P for the urgent queue: an idle one, or else one with ordinary work.
/// If there is none, each looks at the queue when its urgent goroutine stops.
pub fn summon_another(p: Local<'_>) {
    // Either this sees a P stop its urgent work, or that P then sees the queue.
    fence(SeqCst);
    let free = processor::all().iter().filter(|other| other.id != p.id && welcomes_urgent(other));
    free.min_by_key(|other| !other.is(Status::Idle)).inspect(|other| summon(p, other));
}

/// The next urgent goroutine, whose time is charged from now. Pinned ones and the rest
/// take turns.
#[cold]
pub fn take_urgent(p: Local<'_>) -> Option<Runnable> {
    let was_pinned = &p.private().turns.last_urgent_was_pinned;
    let [first, second] =
        if was_pinned.get() { [&URGENT, &p.urgent] } else { [&p.urgent, &URGENT] };
    let next = first.pop().or_else(|| second.pop())?;
    was_pinned.set(next.class.pin.is_some());
    budget::begin_charging(p);
    Some(next)
}

/// The next ordinary goroutine that is pinned here.
pub fn take_pinned(p: Local<'_>) -> Option<Runnable> {
    let next = p.pinned.pop();
    refresh_pinned(p);
    next
}

/// Leaves `PINNED` raised only if it is true.
fn refresh_pinned(p: Local<'_>) {
    // In this order, so that an arrival is either seen here or raises it again.
    p.lower(PINNED);
    if !p.pinned.is_empty() {
        p.raise(PINNED);
    }
}

/// Moves the goroutines that a loan or a new `GOMAXPROCS` has left in the wrong queue.
#[cold]
pub fn sweep(p: Local<'_>) {
    let is_asked = p.needs(SWEEP);
    p.lower(SWEEP);
    for next in (0..p.queue.ring_len()).map_while(|_| p.pop()) {
        if let Some(ordinary) = divert(p, next, Place::Back) {
            global_queue::push_local(p, ordinary);
        }
    }
    if is_asked {
        for queue in [&GLOBAL, &p.pinned] {
            let lent = queue.extract(|goroutine| loans::is_urgent(p, goroutine));
            lent.for_each(|next| enqueue(p, next, true, Place::Back));
        }
        rehome(p);
    }
}

/// Sends on the pinned goroutines that `GOMAXPROCS` has given another P.
pub fn rehome(p: Local<'_>) {
    let is_stray = |goroutine: &Goroutine| home_of(goroutine).is_some_and(|home| home.id != p.id);
    for stray in p.urgent.extract(is_stray).chain(p.pinned.extract(is_stray)) {
        let is_urgent = loans::is_urgent(p, &stray);
        enqueue(p, stray, is_urgent, Place::Back);
    }
    refresh_pinned(p);
}
