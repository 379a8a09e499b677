//! Keeping a P's work on that P until its next lull, when it has run it all.
//!
//! Goroutines that would only queue for one lock finish sooner on one core than on several,
//! so whoever wakes them can leave idle cores asleep. That suspends the invariant of
//! [`idle::CORES`], so the caller also sets an alarm that calls [`end`]. If the P's holder
//! cannot be preempted for that alarm, sysmon breaks the silence and another P rings it.

use super::ready::WaitQueue;
use crate::cpu::{SpinGuard, SpinLock};
use crate::sched::state::idle::{self, NOBODY, SILENT};
use crate::sched::state::processor::{Local, Processor};
use core::sync::atomic::Ordering::Relaxed;

/// [`SILENT`] is set under this lock. Sysmon may clear it without, and leaves the waiter parked.
static WAITER: SpinLock<WaitQueue> = SpinLock::new(WaitQueue::new());

/// Until [`end`], a P offers no other its work. There is one at a time.
pub struct Lull {
    p: &'static Processor,
    queued_before: u32,
}

fn queued(p: &Processor) -> u32 {
    p.queue.ring_len() + u32::from(p.queue.has_next())
}

impl Lull {
    /// Begins to wait for that of the caller's P.
    pub fn expect() -> Self {
        let waiter = WAITER.lock();
        let p = Local::of(waiter.off()).shared();
        SILENT.store(p.id, Relaxed);
        Self { p, queued_before: queued(p) }
    }

    /// Where to park until [`end`], unless that has come or the P has gained no work.
    pub fn waiter(&self) -> Option<SpinGuard<'static, WaitQueue>> {
        let waiter = WAITER.lock();
        (is_expected(self.p) && queued(self.p) > self.queued_before).then_some(waiter)
    }
}

impl Drop for Lull {
    fn drop(&mut self) {
        end();
    }
}

/// Whether `p` must call [`end`] when it runs out of work.
#[inline]
pub fn is_expected(p: &Processor) -> bool {
    idle::is_silent(p.id)
}

/// Wakes the waiter, and offers idle cores whatever is left. It may be repeated.
pub fn end() {
    let mut waiter = WAITER.lock();
    SILENT.store(NOBODY, Relaxed);
    let woken = core::mem::take(&mut *waiter);
    let _off = waiter.unlock();
    woken.wake_all();
    // A searcher that still sees the P as silent is awake, or is woken here.
    if idle::work_waits() {
        idle::notify_from_outside();
    }
}
