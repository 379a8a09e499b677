//! The end of the program: one core stops the rest, and has the last word.

use super::clock::{self, MILLISECOND, Nanos, SECOND};
use super::console::{self, Screen, Unbuffered};
use super::reset::{self, Switch};
use super::{crash_hooks, program};
use crate::arch::{self, apic};
use crate::cpu::{self, PreemptOff};
use core::fmt::{self, Write};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use gokern_abi::{serial, status};
use spin::Once;

const NOBODY: usize = usize::MAX;

type Report<'a> = &'a mut dyn FnMut(&mut dyn Write) -> fmt::Result;

static ENDING_CORE: AtomicUsize = AtomicUsize::new(NOBODY);
static STOPPED_CORES: AtomicUsize = AtomicUsize::new(0);
/// The first crash's [`Report`], in a frame that never returns, while hooks run.
static PENDING_REPORT: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());
/// The delay in seconds and the firmware's switch, if the end is a reboot.
static REBOOT: Once<(u32, Option<Switch>)> = Once::new();

/// Has a machine without a host reboot so many `seconds` after the end, not halt.
pub fn reboot_after(seconds: u32, switch: Option<Switch>) {
    REBOOT.call_once(|| (seconds, switch));
}

/// Ends the program with `status`.
pub fn exit(status: u8) -> ! {
    end(&mut |_| Ok(()), |off, _| {
        stop_others(off);
        finish(status)
    })
}

/// Ends the program with `report`, after its hooks. The other cores stop wherever
/// they are, locks and all, so the report must take none and not allocate.
pub fn crash(report: impl FnOnce(&mut dyn Write) -> fmt::Result) -> ! {
    let mut report = Some(report);
    end(&mut |out| report.take().map_or(Ok(()), |report| report(out)), |off, mut report| {
        PENDING_REPORT.store((&raw mut report).cast(), SeqCst);
        stop_others(off);
        // SAFETY: the other cores have just stopped, and no hook has run.
        unsafe { crash_hooks::run_remaining(write_pending_report) }
    })
}

/// Calls `proceed` with interrupts masked, unless the end has begun already.
fn end(report: Report<'_>, proceed: impl FnOnce(&PreemptOff, Report<'_>) -> !) -> ! {
    let off = PreemptOff::enter();
    x86_64::instructions::interrupts::disable();
    // SAFETY: this function never returns.
    unsafe { console::recover(&off) };
    off.on_system_stack(|| match ENDING_CORE.compare_exchange(NOBODY, off.core(), SeqCst, SeqCst) {
        Ok(_) => proceed(&off, report),
        Err(core) if core == off.core() => end_again(report),
        Err(_) => arch::halt_for_ever(),
    })
}

/// A hook or a report has itself crashed, or called `exit`.
fn end_again(report: Report<'_>) -> ! {
    // The console cannot fail, and there is nobody to tell if a `Display` does.
    if crash_hooks::abandon() {
        _ = writeln!(Unbuffered, "gokern: a crash hook did not finish");
        _ = report(&mut Unbuffered).and_then(|()| writeln!(Unbuffered));
    } else {
        _ = writeln!(Unbuffered, "\nfatal error: crashed again while reporting a crash");
    }
    if PENDING_REPORT.load(SeqCst).is_null() {
        finish(status::CRASHED)
    }
    // SAFETY: the other cores have stopped, and the hook's last message has gone.
    unsafe { crash_hooks::run_remaining(write_pending_report) }
}

fn write_pending_report() -> ! {
    console::adjust_screen(Screen::begin_report);
    let report = PENDING_REPORT.swap(core::ptr::null_mut(), SeqCst).cast::<Report<'_>>();
    // SAFETY: `crash` stored it, hooks leave its stack alone, and the swap takes it once.
    if let Some(report) = unsafe { report.as_mut() } {
        _ = report(&mut Unbuffered);
    }
    finish(status::CRASHED)
}

/// Gives the host its verdict. Without one, leaves the output on the screen.
fn finish(status: u8) -> ! {
    console::tell_host(&serial::exit_command(status));
    if !program::bundle().hosted {
        console::adjust_screen(Screen::reveal_text);
        _ = write!(Unbuffered, "\ngokern: exit status {status}; ");
        if let Some(&(seconds, switch)) = REBOOT.get() {
            _ = writeln!(Unbuffered, "rebooting in {seconds} s");
            clock::spin_for(Nanos::from(seconds) * SECOND);
            reset::reboot(switch);
        }
        _ = writeln!(Unbuffered, "halted");
    }
    arch::halt_for_ever()
}

/// An NMI, because a core may have its interrupts masked.
fn stop_others(off: &PreemptOff) {
    console::while_locked(|| {
        let others = cpu::others(off);
        others.clone().for_each(apic::send_nmi);
        let count = others.count();
        clock::spin_until(SECOND, || STOPPED_CORES.load(SeqCst) == count);
    });
}

/// Stops this core if another is ending the program. At other times NMIs are ignored.
pub fn on_nmi(off: &PreemptOff) {
    match ENDING_CORE.load(SeqCst) {
        NOBODY => {}
        core if core == off.core() => give_up_hook_after(crash_hooks::MASKED_TIME_LIMIT),
        core => {
            // SAFETY: from here on this core uses only statics and its NMI stack.
            unsafe { cpu::tlb::exempt_halted_core(off) };
            if STOPPED_CORES.fetch_add(1, SeqCst) == 0 {
                watch_hooks(core);
            }
            arch::halt_for_ever()
        }
    }
}

/// The first core to stop interrupts a hook that has masked the timer.
fn watch_hooks(ending_core: usize) {
    while !PENDING_REPORT.load(SeqCst).is_null() {
        if crash_hooks::time_taken() >= crash_hooks::MASKED_TIME_LIMIT {
            apic::send_nmi(ending_core);
        }
        clock::spin_for(MILLISECOND);
    }
}

/// Whether this core is ending the program, so that interrupts go to [`on_interrupt`].
#[inline]
pub fn is_ending(off: &PreemptOff) -> bool {
    ENDING_CORE.load(Relaxed) == off.core()
}

/// Only a crash hook runs with interrupts on, and only so that it can be given up.
pub fn on_interrupt() {
    give_up_hook_after(crash_hooks::TIME_LIMIT);
    clock::set_timer(crash_hooks::TIME_LIMIT.saturating_sub(crash_hooks::time_taken()));
}

fn give_up_hook_after(limit: Nanos) {
    if crash_hooks::time_taken() >= limit {
        crash(|out| writeln!(out, "it was still running after {} s", limit / SECOND));
    }
}
