//! The mechanism: getting from one goroutine into the next.
//!
//! Where it can, a goroutine switches straight to the next, or lends it its stack.
//! Otherwise it moves to the system stack, where the scheduler starts afresh each
//! time. Whoever leaves holds one preemption count, and whoever arrives inherits it.

use super::save_areas;
use crate::arch::context::{self, Context};
use crate::arch::paging::PAGE_SIZE;
use crate::cpu::PreemptOff;
use crate::memory::stack::{OwnedStack, Stack};
use crate::sched::observe::{report, trace};
use crate::sched::policy::{packing, schedule};
use crate::sched::state::goroutine::{Goroutine, Runnable};
use crate::sched::state::processor::{self, Local};
use core::ptr::{self, NonNull};

/// Makes this core a P, calls `first`, and schedules for ever.
pub fn begin(off: PreemptOff, first: impl FnOnce()) -> ! {
    unsafe extern "sysv64" fn on_system_stack(_: usize, _boot_stack: Context) -> ! {
        x86_64::instructions::interrupts::enable();
        // SAFETY: `begin` passed its count on, and no goroutine has run here.
        unsafe { run_scheduler(PreemptOff::inherit(), None) }
    }

    processor::adopt(&off);
    first();
    // SAFETY: a starting core holds the one count, and its system stack is unused.
    unsafe { context::suspend(0, on_system_stack) };
    unreachable!("nothing resumes a boot stack")
}

/// Gives the P to another goroutine. Returns, perhaps on another core, once the
/// caller's token has been dispatched.
///
/// # Safety
/// The caller is `current`, has given its token away, and holds no other count.
#[inline]
pub(in crate::sched) unsafe fn switch_away(off: &mut PreemptOff, current: NonNull<Goroutine>) {
    unsafe extern "sysv64" fn on_system_stack(_: usize, suspended: Context) -> ! {
        // SAFETY: `switch_away` passed its count on, and suspended the current goroutine.
        unsafe {
            let off = PreemptOff::inherit();
            put_down(Local::of(&off), suspended);
            run_scheduler(off, None)
        }
    }

    let p = Local::of(off);
    if let Some(next) = schedule::next_quickly(p) {
        if ptr::eq(&*next, current.as_ptr()) {
            return p.set_current(next);
        }
        if let Some(entry) = enter(p, next) {
            // SAFETY: the caller's promise. Nobody can run `current`, which has a stack,
            // until this saves it.
            return unsafe {
                context::switch(&current.as_ref().stack().unwrap_unchecked().context, entry)
            };
        }
    }
    // SAFETY: the caller's promise; the system stack is idle while a goroutine runs.
    unsafe { context::suspend(0, on_system_stack) };
}

/// Records where the current goroutine resumes, after which any core may do so.
///
/// # Safety
/// `suspended` is the current goroutine's, and the caller is on the system stack.
#[inline(always)]
pub(super) unsafe fn put_down(p: Local<'_>, suspended: Context) -> NonNull<Goroutine> {
    let current = p.current().expect("a goroutine was running");
    trace::leaving(p);
    p.clear_current();
    // SAFETY: it cannot finish before this store lets it run.
    unsafe { current.as_ref() }.stack().expect("it has started").put_context(suspended);
    current
}

/// Makes `next` current and returns its context. If another core is still on its
/// stack, leaves it for the scheduler: that core may be waiting for this one's.
#[inline]
fn enter(p: Local<'_>, next: Runnable) -> Option<Context> {
    let Some(entry) =
        next.stack().map_or_else(|| Some(first_context(p, &next)), Stack::take_context)
    else {
        p.private().chosen.set(Some(next));
        return None;
    };
    p.set_current(next);
    Some(entry)
}

#[inline(never)]
fn first_context(p: Local<'_>, goroutine: &Goroutine) -> Context {
    let limit = goroutine.stack_limit as usize;
    let stack = p
        .private()
        .stacks
        .take(limit)
        .unwrap_or_else(|_| report::out_of_memory(PAGE_SIZE, "a stack"));
    assign(&stack, goroutine);
    packing::ask(p);
    let guard = stack.guard();
    // SAFETY: the stack is ours, and its header is aligned to 16.
    unsafe { Context::new(stack.into_top(), guard, goroutine_main) }
}

#[inline]
fn assign(stack: &OwnedStack, goroutine: &Goroutine) {
    stack.assign(ptr::from_ref(goroutine).cast(), goroutine.stack_limit as usize);
    goroutine.stack.set(Some(NonNull::from(&**stack)));
}

/// Finds a goroutine and resumes it.
///
/// # Safety
/// The caller is on the system stack, needs none of it again, holds no other
/// count, and has put down the goroutine that was current.
pub(super) unsafe fn run_scheduler(off: PreemptOff, mut preempted: Option<Runnable>) -> ! {
    let p = Local::of(&off);
    // SAFETY: the caller's promise.
    unsafe { save_areas::stock(p) };
    loop {
        let next = p.private().chosen.take().unwrap_or_else(|| schedule::next(p, preempted.take()));
        if let Some(entry) = enter(p, next) {
            trace::running(p);
            // SAFETY: the caller's promise.
            unsafe { context::resume(entry) }
        }
        core::hint::spin_loop();
    }
}

/// The bottom of every stack. It runs goroutines for as long as the next is new.
unsafe extern "sysv64" fn goroutine_main(top: NonNull<u8>) -> ! {
    unsafe extern "sysv64" fn on_system_stack(top: usize, _finished: Context) -> ! {
        // SAFETY: `goroutine_main` passed on its count and its stack, and has left it.
        unsafe {
            let off = PreemptOff::inherit();
            let top = NonNull::new_unchecked(ptr::with_exposed_provenance_mut(top));
            trace::leaving(Local::of(&off));
            Local::of(&off).private().stacks.give(OwnedStack::from_top(top));
            run_scheduler(off, None)
        }
    }

    // SAFETY: `first_context` gave up the stack, and whoever switched here a count.
    let (stack, mut off) = unsafe { (OwnedStack::from_top(top), PreemptOff::inherit()) };
    loop {
        let current = Local::of(&off).current().expect("`enter` made one current");
        // SAFETY: the goroutine is current and new, and the body is its own.
        off = unsafe { (current.as_ref().body.run)(current, off) };
        stack.owner.set(ptr::null());

        let p = Local::of(&off);
        let Some(next) = schedule::next_quickly(p) else { break };
        let limit = next.stack_limit as usize;
        if next.stack().is_none() && stack.is_reusable() && OwnedStack::reuse_suits(limit) {
            // It is new, and starts on this very stack.
            assign(&stack, &next);
            p.set_current(next);
        } else if !p.private().stacks.would_keep(&stack) || next.stack().is_none() {
            // This stack cannot be given up, or another taken, from on it.
            p.private().chosen.set(Some(next));
            break;
        } else if let Some(entry) = enter(p, next) {
            p.private().stacks.keep(stack);
            // SAFETY: only this core takes from its cache, and not before it has left.
            unsafe { context::resume(entry) }
        } else {
            break;
        }
    }
    // SAFETY: `off` is the one count, and the system stack is idle.
    unsafe { context::suspend(stack.into_top().as_ptr().expose_provenance(), on_system_stack) };
    unreachable!("nothing resumes a finished goroutine")
}
