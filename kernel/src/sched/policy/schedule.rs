//! Which goroutine a P runs next.
//!
//! The order is: urgent goroutines, `runnext`, the ring, the global queue, and what can be
//! stolen. [`next_quickly`] is the usual case, and [`next`] does the same while also
//! seeing to the P's [attention](crate::sched::state::attention) bits.

use super::{packing, pause, search};
use crate::arch::{apic, core_local};
use crate::machine::clock;
use crate::sched::state::attention::{
    LENDING, OVER_BUDGET, PACK, PINNED, RESCHEDULE, RETIRED, STOP, SWEEP, WAKEUPS_DUE,
};
use crate::sched::state::global_queue::{
    self, GLOBAL, URGENT, ordinary_work_waits, urgent_work_waits,
};
use crate::sched::state::goroutine::Runnable;
use crate::sched::state::processor::Local;
use crate::sched::state::{idle, knobs};
use crate::sched::sysmon;
use crate::sched::wake::lanes::{self, Place};
use crate::sched::wake::{alarm, budget, lull, ready};
use core::sync::atomic::Ordering::Relaxed;

/// One slice in this many goes to the global queue first, so that it cannot starve.
const GLOBAL_POLL_PERIOD: u32 = 61;

/// The next goroutine, if one is at hand and nothing needs attention.
#[inline]
pub fn next_quickly(p: Local<'_>) -> Option<Runnable> {
    if p.needs(!0) { None } else { p.take_next().or_else(|| next_in_line(p)) }
}

/// Starts a slice for the goroutine that has waited longest.
#[inline]
fn next_in_line(p: Local<'_>) -> Option<Runnable> {
    begin_slice(p, false);
    let countdown = &p.private().turns.slices_until_global;
    if let Some(left) = countdown.get().checked_sub(1) {
        countdown.set(left);
    } else {
        countdown.set(GLOBAL_POLL_PERIOD - 1);
        if let Some(next) = global_queue::refill(p) {
            return Some(next);
        }
    }
    p.pop().or_else(|| global_queue::refill(p))
}

#[inline]
fn begin_slice(p: Local<'_>, jumps_queue: bool) {
    p.tick.bump();
    p.private().turns.slice_jumped_queue.set(jumps_queue);
}

/// Puts a goroutine that yields behind everything that waits.
#[inline]
pub fn requeue(p: Local<'_>, goroutine: Runnable) {
    let Some(goroutine) = lanes::divert(p, goroutine, Place::Back) else { return };
    if GLOBAL.is_empty() {
        // No other P need be told: the ring ends up no longer than it was.
        global_queue::push_local(p, goroutine);
    } else {
        GLOBAL.push_back(goroutine);
        idle::notify();
    }
}

/// Sees to every request, and waits for the next goroutine. `stopped` is the one that
/// has just been preempted.
pub fn next(p: Local<'_>, mut stopped: Option<Runnable>) -> Runnable {
    let next = loop {
        core_local::clear_deferred_preemption();
        pause::honour(p);
        budget::settle(p);
        let is_slice_over = p.is_slice_over();
        if is_slice_over {
            end_slice(p, stopped.take());
        }
        if stopped.is_some() || p.needs(WAKEUPS_DUE | LENDING | RESCHEDULE | SWEEP | PACK) {
            attend(p, stopped.take());
        }
        if p.needs(RETIRED) {
            retire(p);
        } else if let Some(next) = choose(p, is_slice_over) {
            break next;
        } else if lull::is_expected(&p) {
            lull::end();
        } else if let Some(found) = search::until_found(p) {
            begin_slice(p, false);
            if !p.needs(LENDING) {
                break found;
            }
            // Any of what was stolen may be urgent by now.
            lanes::sweep(p);
            ready::put_next(p, found);
        }
    };
    if ordinary_work_waits(&p) {
        idle::notify();
    }
    if !URGENT.is_empty() {
        lanes::summon_another(p);
    }
    sysmon::watch_choice(p);
    next
}

/// Sends `stopped` to the back, and `runnext` too, which shared its slice.
#[inline]
fn end_slice(p: Local<'_>, stopped: Option<Runnable>) {
    p.private().turns.pinned_resumes.set(false);
    let send_back = |goroutine: Option<Runnable>| {
        if let Some(ordinary) = goroutine.and_then(|it| lanes::divert(p, it, Place::Back)) {
            GLOBAL.push_back(ordinary);
        }
    };
    send_back(p.take_next());
    send_back(stopped);
}

/// Queues everything that is due, and `stopped`, whose slice is unfinished.
#[inline]
fn attend(p: Local<'_>, stopped: Option<Runnable>) {
    if p.needs(WAKEUPS_DUE) {
        ring_alarms(p);
    }
    // `runnext` is put there afresh, in case a loan has made it urgent.
    if let Some(next) = stopped.or_else(|| p.needs(LENDING).then(|| p.take_next())?) {
        ready::put_next(p, next);
    }
    if p.needs(RESCHEDULE | SWEEP | PACK) {
        attend_to_rare_requests(p);
    }
}

#[inline(never)]
fn ring_alarms(p: Local<'_>) {
    // A sleeper takes `runnext`.
    if let Some(next) = p.take_next() {
        global_queue::push_local(p, next);
    }
    let now = clock::now();
    // Or a sleeper behind many alarms that wake nobody would wait a slice for each batch.
    loop {
        alarm::ring_due(p, &p);
        let has_work = p.queue.has_next() || urgent_work_waits(&p);
        if has_work || p.timers.next() > now || p.needs(STOP) {
            return;
        }
    }
}

#[cold]
fn attend_to_rare_requests(p: Local<'_>) {
    if p.needs(SWEEP) {
        lanes::sweep(p);
    }
    if p.needs(PACK) {
        p.lower(PACK);
        packing::pack_batch();
    }
    // Every lane is looked at after this, so what was diverted so far needs no second look.
    core_local::clear_deferred_preemption();
    p.lower(RESCHEDULE);
    p.watch.hurried_at.store(clock::NEVER, Relaxed);
    if p.needs(SWEEP) || (p.needs(WAKEUPS_DUE) && knobs::any_is_urgent()) {
        p.reschedule_soon();
    }
}

/// Urgent goroutines go first, or last while they are over their budget.
#[inline]
fn choose(p: Local<'_>, is_slice_over: bool) -> Option<Runnable> {
    let urgent = || {
        let next = urgent_work_waits(&p).then(|| lanes::take_urgent(p))??;
        // Otherwise it borrows from the slice of whoever it displaced.
        if is_slice_over {
            begin_slice(p, false);
        }
        Some(next)
    };
    if !p.needs(OVER_BUDGET) {
        return urgent().or_else(|| choose_ordinary(p, is_slice_over));
    }
    choose_ordinary(p, is_slice_over).or_else(|| {
        p.lower(OVER_BUDGET);
        urgent()
    })
}

#[inline(always)]
fn choose_ordinary(p: Local<'_>, is_slice_over: bool) -> Option<Runnable> {
    let turns = &p.private().turns;
    if turns.pinned_resumes.take()
        && let Some(displaced) = lanes::take_pinned(p)
    {
        return Some(displaced);
    }
    if let Some(next) = p.take_next() {
        if !is_slice_over {
            return Some(next);
        }
        // It is a sleeper that has just woken, and goes ahead of the queue. But never
        // twice running, or sleepers that compute would starve the queue.
        if !turns.slice_jumped_queue.get() {
            begin_slice(p, true);
            return Some(next);
        }
        GLOBAL.push_back(next);
    }
    if p.needs(PINNED) { alternate(p) } else { next_in_line(p) }
}

/// Pinned goroutines and the rest take turns.
fn alternate(p: Local<'_>) -> Option<Runnable> {
    let was_pinned = &p.private().turns.last_slice_was_pinned;
    let unpinned = was_pinned.take().then(|| next_in_line(p)).flatten();
    unpinned.or_else(|| {
        begin_slice(p, false);
        lanes::take_pinned(p).inspect(|_| was_pinned.set(true)).or_else(|| next_in_line(p))
    })
}

/// Hands a retired P's goroutines to the others, and halts. It keeps its alarms.
#[cold]
fn retire(p: Local<'_>) {
    begin_slice(p, false);
    GLOBAL.extend(core::iter::from_fn(|| p.take_next().or_else(|| p.pop())));
    lanes::rehome(p);
    if !GLOBAL.is_empty() {
        idle::notify_from_outside();
        // P 0 never retires. If it is busy, its sysmon must hear that work waits.
        apic::interrupt(0, apic::TIMER);
    }
    if !URGENT.is_empty() {
        lanes::summon_another(p);
    }
    pause::halt(p, || p.needs(RETIRED) && !p.needs(WAKEUPS_DUE | RESCHEDULE | PINNED));
}
