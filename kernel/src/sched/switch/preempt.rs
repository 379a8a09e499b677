//! Preemption: the IPI handler that stands in for Go's SIGURG handler, and where
//! every goroutine arrives that is made to stop.

use super::{dispatch, growth};
use crate::arch::context::{self, Context};
use crate::arch::core_local;
use crate::arch::stop::{Cause, GUARD_MARGIN, STACK_NEEDED};
use crate::arch::traps::TrapFrame;
use crate::cpu::{self, PreemptOff};
use crate::machine::backtrace::Tip;
use crate::machine::program;
use crate::sched::observe::trace::{self, Event, Path, Refusal};
use crate::sched::policy::pause;
use crate::sched::state::attention::{RESCHEDULE, RETIRED, STOP};
use crate::sched::state::goroutine::{Runnable, WaitReason};
use crate::sched::state::processor::Local;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::safe_points::is_safe_point;

/// Makes Go's three checks, and if they pass, injects `async_preempt`. A refused
/// request stays pending, and whoever made it signals again.
#[inline]
pub fn on_signal(off: &PreemptOff, frame: &mut TrapFrame) {
    let p = Local::of(off);
    p.counters.signals.bump();
    if !p.has_request() {
        return;
    }
    trace::note(&p, || Event::Signalled { pc: frame.pc });
    // The handler holds one count itself.
    if core_local::preempt_count() > 1 {
        core_local::defer_preemption();
        let why = if cpu::is_in_runtime(off) { Refusal::RuntimeLock } else { Refusal::NoPreempt };
        return refuse(p, why, frame);
    }
    if !is_safe_point(program::bundle().unsafe_ranges, frame.pc as u64) {
        return refuse(p, Refusal::UnsafePoint, frame);
    }
    // The program's own assembly may have moved to another stack.
    let Some(stack) = p.current_stack().filter(|stack| stack.holds(frame.stack_pointer)) else {
        return refuse(p, Refusal::UnsafePoint, frame);
    };
    if stack.grow_to(frame.stack_pointer - STACK_NEEDED).is_err() {
        // It may have grown part of the way.
        p.core.set_guard(stack.guard());
        p.core.poison_guard();
        return refuse(p, Refusal::Stack, frame);
    }
    // SAFETY: it is a goroutine's stack, its count is zero, and the room is mapped.
    unsafe { frame.inject_async_preempt() };
}

#[cold]
fn refuse(p: Local<'_>, why: Refusal, frame: &TrapFrame) {
    match why {
        Refusal::NoPreempt | Refusal::RuntimeLock => p.counters.refused_lock.bump(),
        Refusal::UnsafePoint => p.counters.refused_unsafe_point.bump(),
        Refusal::Stack => p.counters.refused_stack.bump(),
    }
    trace::note(&p, || Event::Refuse { why, pc: frame.pc });
}

/// Grows the stack if a prologue asked for that, and reschedules if anyone asked
/// for that. Otherwise the goroutine carries on.
///
/// # Safety
/// The caller is on the system stack, has just suspended the current goroutine as
/// `stopped`, and holds no other count.
#[inline(always)]
pub unsafe fn on_stopped(off: PreemptOff, cause: Cause, mut stopped: Context) -> ! {
    let p = Local::of(&off);
    core_local::clear_deferred_preemption();
    let stack = p.current_stack().expect("only goroutines stop");
    if cause == Cause::Prologue {
        growth::grow(&off, stack, stopped.stack_pointer() - GUARD_MARGIN, stopped.position());
    }
    stopped.set_guard(stack.guard());

    if p.has_request() {
        match cause {
            Cause::Prologue => p.counters.prologue_preemptions.bump(),
            Cause::Signal => p.counters.async_preemptions.bump(),
            Cause::Deferred => p.counters.deferred_preemptions.bump(),
        }
        trace::note(&p, || stop_event(cause, &stopped));
        if !p.needs(STOP) || must_leave_after_pause(p, &stopped) {
            p.with_current(|current| current.wait_reason.set(WaitReason::Preempted));
            // SAFETY: the caller's promise; a running goroutine has no token.
            unsafe {
                let preempted = Runnable::from_raw(dispatch::put_down(p, stopped));
                dispatch::run_scheduler(off, Some(preempted))
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { context::resume(stopped) }
}

/// Waits out a pause, across which a goroutine keeps its P unless something else wants it.
#[cold]
fn must_leave_after_pause(p: Local<'_>, stopped: &Context) -> bool {
    p.paused.store(stopped.frame(), Relaxed);
    pause::honour(p);
    p.paused.store(core::ptr::null_mut(), Relaxed);
    p.is_slice_over() || p.needs(RETIRED | RESCHEDULE)
}

#[cold]
fn stop_event(cause: Cause, stopped: &Context) -> Event {
    let path = match cause {
        Cause::Prologue => Path::Prologue,
        Cause::Signal => Path::Signal,
        Cause::Deferred => Path::Deferred,
    };
    Event::Stop { path, pc: Tip::from(stopped.position()).addresses().nth(1).unwrap_or(0) }
}
