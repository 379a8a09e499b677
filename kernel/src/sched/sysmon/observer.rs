//! Lending each core's timer to diagnostics, which must run though no goroutine can.

use crate::arch::apic;
use crate::machine::clock::{NEVER, Nanos};
use crate::sched::state::processor::{Local, Processor};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Has `p`'s timer fire at once, and from then on when [`run_observer`] says.
pub fn observe(p: &Processor) {
    p.watch.observer_due.store(0, Relaxed);
    apic::interrupt(p.id, apic::TIMER);
}

#[inline]
pub fn is_observed(p: Local<'_>) -> bool {
    p.watch.observer_due.load(Relaxed) != NEVER
}

/// For the timer's handler, before [`super::on_timer`]. `observer` says when to fire next.
pub fn run_observer(p: Local<'_>, observer: impl FnOnce() -> Nanos) {
    // In two steps, so that an `observe` in between is not lost.
    p.watch.observer_due.swap(NEVER, SeqCst);
    p.watch.observer_due.fetch_min(observer(), Relaxed);
}
