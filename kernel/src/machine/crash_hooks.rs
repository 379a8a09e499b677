//! The program's hooks, which run between a crash and its report.
//!
//! A hook may fault, block, or spin on a lock that a stopped core holds. So hooks get
//! stacks of their own, which leaves those of the crash intact for the report, and
//! run under the timer. Nothing here takes a lock once a crash has begun.

use super::clock::{self, NEVER, Nanos, SECOND};
use super::smp::TrapStacks;
use crate::arch;
use crate::cpu::PreemptOff;
use crate::memory::permanent;
use alloc::boxed::Box;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};
use spin::Once;
use spin::mutex::SpinMutex;
use x86_64::instructions::interrupts;

/// How long each hook may take.
pub const TIME_LIMIT: Nanos = SECOND;
/// The limit for one that masks interrupts, which takes a second core to enforce.
pub const MASKED_TIME_LIMIT: Nanos = 2 * SECOND;
const STACK_SIZE: usize = 64 << 10;

struct Hook {
    run: Box<dyn Fn() + Send + Sync>,
    older: *mut Hook,
}

/// Where hooks run. It exists before the first is published.
struct Refuge {
    stack: usize,
    /// Only the crashing core locks this.
    trap_stacks: SpinMutex<Option<TrapStacks>>,
}

/// The hooks that have not run. They are never freed.
static NEWEST: AtomicPtr<Hook> = AtomicPtr::new(core::ptr::null_mut());
static REFUGE: Once<Refuge> = Once::new();
/// When the running hook started, or [`NEVER`] if none is running.
static STARTED_AT: AtomicU64 = AtomicU64::new(NEVER);

pub fn add(run: Box<dyn Fn() + Send + Sync>) {
    let _off = PreemptOff::enter();
    REFUGE.call_once(|| Refuge {
        stack: permanent::stack(STACK_SIZE),
        trap_stacks: SpinMutex::new(Some(TrapStacks::new())),
    });
    let hook = Box::into_raw(Box::new(Hook { run, older: core::ptr::null_mut() }));
    NEWEST.update(Release, Relaxed, |older| {
        // SAFETY: the hook is not yet published.
        unsafe { (*hook).older = older };
        hook
    });
}

/// Runs the hooks that are left, newest first, and then calls `then`.
///
/// # Safety
/// This is the only core running, with interrupts masked and preemption off, and
/// nothing will use the frames of an earlier hook.
pub unsafe fn run_remaining(then: fn() -> !) -> ! {
    let Some(refuge) = REFUGE.get() else { then() };
    if let Some(trap_stacks) = refuge.trap_stacks.lock().take() {
        trap_stacks.install();
    }
    // SAFETY: the stack is permanent, and the caller gives up what is on it.
    unsafe { arch::restart_on(refuge.stack, run_each, then) }
}

fn run_each(then: fn() -> !) -> ! {
    // SAFETY: `add` published a whole hook, and never frees it.
    while let Some(hook) = unsafe { NEWEST.load(Acquire).as_ref() } {
        NEWEST.store(hook.older, Relaxed);
        STARTED_AT.store(clock::now(), Relaxed);
        clock::set_timer(TIME_LIMIT);
        interrupts::enable();
        (hook.run)();
        interrupts::disable();
        STARTED_AT.store(NEVER, Relaxed);
    }
    then()
}

/// Whether a hook was running. It no longer counts as such.
pub fn abandon() -> bool {
    STARTED_AT.swap(NEVER, Relaxed) != NEVER
}

/// For how long the hook has run. Zero if none is running.
pub fn time_taken() -> Nanos {
    clock::now().saturating_sub(STARTED_AT.load(Relaxed))
}
