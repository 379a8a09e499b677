//! A P's side of stopping the world. `world` has the stopper's.
//!
//! A P announces that it runs and then looks for `STOP`; the stopper raises `STOP`
//! and then looks at who runs. So at least one of them sees the other.

use super::deadlock;
use crate::arch;
use crate::cpu::PreemptOff;
use crate::machine::clock::{self, MICROSECOND, Nanos};
use crate::memory::stack::pool;
use crate::sched::observe::trace::{self, Event};
use crate::sched::state::attention::{DOZING, STOP, TRACING};
use crate::sched::state::processor::{Local, Status};
use crate::sched::sysmon;

/// Most pauses are over sooner than a halted core could wake.
const SPIN_BEFORE_HALT: Nanos = 100 * MICROSECOND;

/// Waits out the pause, if there is one.
#[inline]
pub fn honour(p: Local<'_>) {
    if p.needs(STOP) {
        wait(p);
    }
}

#[cold]
fn wait(p: Local<'_>) {
    trace::note(&p, || Event::Pause {});
    while p.needs(STOP) {
        p.set_status(Status::Stopped);
        if !clock::spin_until(SPIN_BEFORE_HALT, || !p.needs(STOP)) {
            p.set_status(Status::Suspended);
            arch::halt_if(|| p.needs(STOP));
        }
        p.set_status(Status::Running);
    }
    trace::note(&p, || Event::Resume {});
    // A visit that fell in the pause set no time for the next.
    sysmon::rouse(p);
}

/// Halts this core until an interrupt, if `stays_idle` holds. Meanwhile it takes no
/// ticks, and counts as stopped.
pub fn halt(p: Local<'_>, stays_idle: impl FnOnce() -> bool) {
    pool::free_unmapped(&PreemptOff::enter(), || p.needs(!(DOZING | TRACING)));
    p.counters.halts.bump();
    p.set_status(Status::Idle);
    sysmon::rest(p);
    deadlock::check_and(|| arch::halt_if(stays_idle));
    p.set_status(Status::Running);
    honour(p);
}
