//! Blocking a goroutine, never its core.

use super::observe::report;
use super::policy::schedule;
use super::state::goroutine::{Goroutine, Runnable, WaitReason};
use super::state::processor::Local;
use super::switch::dispatch;
use super::wake::ready::Wakeup;
use crate::arch::core_local;
use crate::cpu::{PreemptOff, SpinGuard};
use core::ptr::NonNull;

/// Blocks until the [`Wakeup`] given to `publish` is used, which may be at once and
/// on any core. `publish` must release every lock that it takes.
#[inline]
pub fn park(mut off: PreemptOff, reason: WaitReason, publish: impl FnOnce(Wakeup)) -> PreemptOff {
    let current = about_to_block(&off, reason);
    // SAFETY: a running goroutine has no token, and this one switches away next. A
    // panic in `publish` is fatal, since `off` is held.
    unsafe {
        publish(Wakeup(Runnable::from_raw(current)));
        dispatch::switch_away(&mut off, current);
    }
    off
}

/// [`park`], unlocking `guard` after `publish`.
#[inline]
pub fn park_unlocking<T>(
    mut guard: SpinGuard<'_, T>,
    reason: WaitReason,
    publish: impl FnOnce(&mut T, Wakeup),
) -> PreemptOff {
    let current = about_to_block(guard.off(), reason);
    // SAFETY: as in `park`.
    unsafe {
        publish(&mut guard, Wakeup(Runnable::from_raw(current)));
        let mut off = guard.unlock();
        dispatch::switch_away(&mut off, current);
        off
    }
}

/// Lets other goroutines run. It returns at once if none is waiting.
#[inline]
pub fn yield_now() {
    let mut off = PreemptOff::enter();
    let (p, current) = (Local::of(&off), about_to_block(&off, WaitReason::Yield));
    // SAFETY: as in `park`.
    unsafe {
        schedule::requeue(p, Runnable::from_raw(current));
        dispatch::switch_away(&mut off, current);
    }
}

/// Reports misuse unless `off` is the only count.
#[inline]
pub(super) fn about_to_block(off: &PreemptOff, reason: WaitReason) -> NonNull<Goroutine> {
    match Local::of(off).current() {
        Some(current) if core_local::preempt_count() == 1 => {
            // SAFETY: the caller is this goroutine.
            unsafe { current.as_ref() }.wait_reason.set(reason);
            current
        }
        _ => refuse_to_block(off, reason),
    }
}

#[cold]
fn refuse_to_block(off: &PreemptOff, reason: WaitReason) -> ! {
    let place = if Local::of(off).is_stopper() { "stop_the_world" } else { "no_preempt" };
    report::fatal(format_args!("blocking inside {place}: {reason}"))
}
