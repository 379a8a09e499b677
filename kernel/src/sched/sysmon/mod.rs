//! Sysmon: each core's APIC timer watches its own P.
//!
//! It only asks. A goroutine that has held its P past the threshold while work
//! waits has its guard poisoned, and a moment later gets an IPI; `switch::preempt`
//! does the stopping. The same timer serves the P's alarms.

mod observer;
pub mod watchdog;

pub use observer::{is_observed, observe, run_observer};

use crate::arch::{apic, core_local};
use crate::machine::clock::{self, MICROSECOND, MILLISECOND, NEVER, Nanos};
use crate::sched::observe::trace::{self, Event};
use crate::sched::state::attention::{
    DOZING, OVER_BUDGET, PINNED, RESCHEDULE, SLICE_OVER, WAKEUPS_DUE,
};
use crate::sched::state::global_queue::{ordinary_work_waits, urgent_work_waits};
use crate::sched::state::processor::{Local, Processor, Status};
use crate::sched::state::{idle, knobs};
use core::sync::atomic::Ordering::{Relaxed, Release};
use x86_64::instructions::interrupts::without_interrupts;

/// The times between visits. No IPI is repeated sooner than the least, urgency aside.
const MIN_INTERVAL: Nanos = 20 * MICROSECOND;
const FIRST_INTERVAL: Nanos = 80 * MICROSECOND;
const MAX_INTERVAL: Nanos = 10 * MILLISECOND;
/// How long a prologue has before the IPI follows.
const HEAD_START: Nanos = 3 * MICROSECOND;
/// How soon the IPI is first repeated while an urgent goroutine may be waiting.
const URGENT_RETRY: Nanos = 4 * MICROSECOND;
const MAX_RETRY: Nanos = MILLISECOND;
/// How long a holder has to make way before idle cores are offered what waits behind it.
const PATIENCE: Nanos = 100 * MICROSECOND;

/// The timer's handler. It may be called early, or for no reason.
#[inline(always)]
pub fn on_timer(p: Local<'_>) {
    let now = clock::now();
    p.core.coarse_time.store(now, Relaxed);
    let is_running = p.is(Status::Running);
    let mut alarm = p.timers.next();
    if alarm <= now {
        if !p.needs(WAKEUPS_DUE) {
            flag_wakeups(p, is_running);
        }
        // Whoever rings them asks for the next.
        alarm = NEVER;
    }
    let next_visit = if is_running { now + visit(p, now) } else { NEVER };
    arm(p, alarm.min(next_visit).min(p.watch.observer_due.load(Relaxed)), now);
}

#[cold]
fn flag_wakeups(p: Local<'_>, is_running: bool) {
    p.raise(WAKEUPS_DUE);
    if is_running && knobs::any_is_urgent() {
        p.reschedule_soon();
    } else if is_running {
        idle::notify();
    }
}

/// Looks at the P, and returns how long to wait before the next look.
#[inline(always)]
fn visit(p: Local<'_>, now: Nanos) -> Nanos {
    p.counters.sysmon_visits.bump();
    trace::note(&p, || Event::Visit {});
    watchdog::check(now);
    let retry = if p.needs(OVER_BUDGET | RESCHEDULE) { hurry(p, now) } else { None };
    // Even then, since urgent work may be what brings every visit.
    time_slice(p, now).min(retry.unwrap_or(NEVER))
}

/// Ends a slice that has lasted too long, and returns when to look at it again.
#[inline(always)]
fn time_slice(p: Local<'_>, now: Nanos) -> Nanos {
    let (watch, tick) = (&p.watch, p.tick.get());
    let is_new_slice = watch.tick.load(Relaxed) != tick;
    if is_new_slice {
        watch.tick.store(tick, Relaxed);
        watch.since.store(now, Relaxed);
        if p.needs(SLICE_OVER) {
            p.lower(SLICE_OVER);
        }
    } else if p.needs(SLICE_OVER) {
        return repeat_request(&p, now - watch.requested_at.load(Relaxed), now);
    }

    let (work_waits, slice_ends) =
        (work_waits_for(p), watch.since.load(Relaxed) + knobs::threshold());
    if work_waits && now >= slice_ends {
        watch.requested_at.store(now, Relaxed);
        p.raise(SLICE_OVER);
        trace::note(&p, || Event::Poison { target: p.id });
        p.core.poison_guard();
        return HEAD_START;
    }

    let attentive = attentive_interval();
    let is_busy = work_waits || is_new_slice || p.queue.has_work();
    let limit = if is_busy { attentive } else { MAX_INTERVAL };
    let interval = (2 * watch.interval.load(Relaxed)).min(limit);
    watch.interval.store(interval, Relaxed);
    if interval > attentive {
        p.raise(DOZING);
    }
    if work_waits { interval.min(slice_ends - now) } else { interval }
}

/// The longest time between visits while the P has anything to do.
#[inline]
fn attentive_interval() -> Nanos {
    (knobs::threshold() / 10).clamp(MIN_INTERVAL, MAX_INTERVAL)
}

/// Asks the holder to make way for urgent work, with no threshold and no head start.
/// Returns when to ask again.
#[cold]
fn hurry(p: Local<'_>, now: Nanos) -> Option<Nanos> {
    if p.needs(OVER_BUDGET) && now >= p.watch.respite_ends.load(Relaxed) {
        p.lower(OVER_BUDGET);
        p.raise(RESCHEDULE);
    }
    if !p.needs(RESCHEDULE) {
        return None;
    }
    core_local::defer_preemption();
    if p.current().is_some() {
        repeat_request(&p, 0, now);
    }
    let first_asked = p.watch.hurried_at.fetch_min(now, Relaxed).min(now);
    if now - first_asked >= PATIENCE && knobs::gomaxprocs() > 1 {
        call_for_help(p);
    }
    Some(((now - first_asked) / 2).clamp(URGENT_RETRY, MAX_RETRY))
}

/// Has an idle core ring the alarms and steal the work of a P whose holder cannot be
/// preempted. Those alarms may include the one that ends a lull.
#[cold]
#[inline(never)]
fn call_for_help(p: Local<'_>) {
    idle::break_silence(p.id);
    if idle::work_waits() {
        idle::notify();
    }
}

/// Queued work that a searching core is about to take does not count.
fn work_waits_for(p: Local<'_>) -> bool {
    (ordinary_work_waits(&p) && idle::CORES.searchers() == 0)
        || p.needs(WAKEUPS_DUE | PINNED)
        || urgent_work_waits(&p)
}

/// Poisons and signals `p`, whose request has been `pending` for so long. Returns
/// when to do so again.
#[inline(always)]
pub(in crate::sched) fn repeat_request(p: &Processor, pending: Nanos, now: Nanos) -> Nanos {
    trace::note(p, || Event::Poison { target: p.id });
    p.core.poison_guard();
    if knobs::async_preemption() {
        trace::note(p, || Event::Signal { target: p.id });
        if p.id == core_local::id() {
            apic::interrupt_self(apic::PREEMPT);
        } else {
            apic::interrupt(p.id, apic::PREEMPT);
        }
    }
    // Uneven, so that retries cannot keep step with a loop and always miss its safe points.
    let jitter = now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52;
    (pending / 64).clamp(MIN_INTERVAL, MAX_RETRY) + jitter
}

/// For an interrupt handler that has left goroutines to be woken.
pub(in crate::sched) fn announce_wakeups(p: Local<'_>) {
    flag_wakeups(p, p.is(Status::Running));
    if p.is(Status::Running) {
        rouse(p);
    }
}

/// For the scheduler, once it has chosen a goroutine.
#[inline]
pub(in crate::sched) fn watch_choice(p: Local<'_>) {
    if p.needs(DOZING | RESCHEDULE) {
        rouse(p);
    } else if p.needs(SLICE_OVER) && !p.is_slice_watched() {
        // The request was about a slice that has ended, and its retry serves as the next
        // visit. In this order, so that a visit in between finds either slice whole.
        p.lower(SLICE_OVER);
        p.watch.since.store(clock::now(), Release);
        p.watch.tick.store(p.tick.get(), Release);
    }
}

/// Has sysmon visit now, and start its back-off again.
#[cold]
pub(in crate::sched) fn rouse(p: Local<'_>) {
    without_interrupts(|| {
        p.lower(DOZING);
        // The visit doubles it.
        p.watch.interval.store(FIRST_INTERVAL.min(attentive_interval()) / 2, Relaxed);
        on_timer(p);
    });
}

/// Has `target`'s sysmon look at what has just been flagged there.
pub(in crate::sched) fn visit_soon(p: Local<'_>, target: &Processor) {
    if target.id != p.id {
        apic::interrupt(target.id, apic::TIMER);
    } else if p.needs(DOZING) {
        rouse(p);
    }
}

/// Stops the visits to a P that has stopped running. Its alarms still fire.
pub(in crate::sched) fn rest(p: Local<'_>) {
    without_interrupts(|| {
        p.raise(DOZING);
        on_timer(p);
    });
}

/// Makes sure that `home`'s timer fires by `deadline`, its newly published first.
#[inline]
pub(in crate::sched) fn fire_by(p: Local<'_>, home: &Processor, deadline: Nanos) {
    #[cold]
    fn bring_forward(p: Local<'_>, deadline: Nanos) {
        without_interrupts(|| arm(p, deadline.min(p.watch.armed_for.load(Relaxed)), clock::now()));
    }

    if home.id != p.id {
        apic::interrupt(home.id, apic::TIMER);
    } else if deadline < p.watch.armed_for.load(Relaxed) {
        bring_forward(p, deadline);
    }
}

fn arm(p: Local<'_>, deadline: Nanos, now: Nanos) {
    p.watch.armed_for.store(deadline, Relaxed);
    match deadline {
        NEVER => apic::set_timer(0),
        _ => clock::set_timer(deadline.saturating_sub(now)),
    }
}
