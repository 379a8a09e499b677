//! Making a goroutine runnable.

use super::lanes::{self, Place};
use crate::cpu::PreemptOff;
use crate::sched::state::goroutine::{Goroutine, Queue, Runnable};
use crate::sched::state::processor::Local;
use crate::sched::state::{attention, global_queue, idle};
use crate::sched::sysmon;

/// Puts `goroutine` in `runnext`, where it inherits the caller's slice, or in its lane.
#[inline]
pub(in crate::sched) fn run_next(p: Local<'_>, goroutine: Runnable) {
    let Some(goroutine) = lanes::divert_woken(p, goroutine) else { return };
    if p.current().is_none() {
        return from_scheduler(p, goroutine);
    }
    replace_next(p, goroutine);
    idle::notify();
    if p.needs(attention::DOZING) {
        sysmon::rouse(p);
    }
}

/// [`run_next`] for a goroutine that has finished, whose P is free for `goroutine`.
#[inline]
pub(in crate::sched) fn hand_over(p: Local<'_>, goroutine: Runnable) {
    if lanes::divert_woken(p, goroutine).is_some_and(|goroutine| replace_next(p, goroutine)) {
        idle::notify();
    }
}

/// For the scheduler: `goroutine` has the rest of this slice, after any urgent work.
pub(in crate::sched) fn put_next(p: Local<'_>, goroutine: Runnable) {
    if let Some(goroutine) = lanes::divert(p, goroutine, Place::Front) {
        replace_next(p, goroutine);
    }
}

/// Returns whether another goroutine had to make room.
#[inline]
fn replace_next(p: Local<'_>, goroutine: Runnable) -> bool {
    let Some(displaced) = p.replace_next(goroutine) else { return false };
    global_queue::push_local(p, displaced);
    true
}

/// Of the sleepers that alarms wake together, the earliest keeps `runnext`. The
/// scheduler itself announces what it leaves behind.
#[cold]
fn from_scheduler(p: Local<'_>, goroutine: Runnable) {
    if p.queue.has_next() {
        global_queue::push_local(p, goroutine);
    } else {
        replace_next(p, goroutine);
    }
}

/// The sole right to wake a parked goroutine.
#[must_use]
pub struct Wakeup(pub(in crate::sched) Runnable);

// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for Wakeup {}

impl Wakeup {
    /// What names the goroutine in a lock.
    pub fn address(&self) -> usize {
        core::ptr::from_ref::<Goroutine>(&self.0).addr()
    }

    /// What the caller wrote before this is visible to the goroutine.
    #[inline]
    pub fn wake(self, off: &PreemptOff) {
        run_next(Local::of(off), self.0);
    }
}

/// Parked goroutines, oldest first. It never allocates.
#[derive(Default)]
pub struct WaitQueue(Queue);

impl WaitQueue {
    pub const fn new() -> Self {
        Self(Queue::new())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn push(&mut self, wakeup: Wakeup) {
        self.0.push_back(wakeup.0);
    }

    pub fn push_front(&mut self, wakeup: Wakeup) {
        self.0.push_front(wakeup.0);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Wakeup> {
        self.0.pop_front().map(Wakeup)
    }

    pub fn wake_all(mut self) {
        in_bursts(|off| self.pop().map(|wakeup| wakeup.wake(off)).is_some());
    }
}

/// Calls `wake_one` for as long as it finds anyone to wake. The caller can be preempted
/// between bursts only, or an urgent goroutine that it woke would hold up the next.
#[inline]
pub fn in_bursts(mut wake_one: impl FnMut(&PreemptOff) -> bool) {
    const BURST: usize = 16;
    loop {
        let off = PreemptOff::enter();
        if !(0..BURST).all(|_| wake_one(&off)) {
            return;
        }
    }
}
