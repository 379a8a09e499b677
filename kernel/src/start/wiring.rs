//! The three places where assembly calls Rust, and where each vector goes.

use crate::arch::context::Context;
use crate::arch::stop::Cause;
use crate::arch::traps::{self, TrapFrame};
use crate::arch::{apic, pic};
use crate::cpu::PreemptOff;
use crate::diagnostics::{self, freeze, quit};
use crate::machine::{input, interrupts, shutdown};
use crate::memory::tlb;
use crate::sched::processor::Local;
use crate::sched::{growth, preempt, report, stall, sysmon};
use crate::{hw, io};
use bootloader_api::BootInfo;
use core::mem::ManuallyDrop;
use x86_64::registers::control::Cr2;
use x86_64::structures::idt::PageFaultErrorCode;

#[unsafe(no_mangle)]
unsafe extern "sysv64" fn gokern_boot(info: &'static mut BootInfo) -> ! {
    // SAFETY: only `_start` calls this.
    unsafe { super::boot::first_core(info) }
}

#[unsafe(no_mangle)]
unsafe extern "sysv64" fn gokern_goroutine_stopped(cause: Cause, stopped: Context) -> ! {
    // SAFETY: the stub found the count at zero, raised it, and moved to the system stack.
    unsafe { preempt::on_stopped(PreemptOff::inherit(), cause, stopped) }
}

#[unsafe(no_mangle)]
unsafe extern "sysv64" fn gokern_trap(frame: &mut TrapFrame) {
    // SAFETY: the stub raised the count, and lowers it itself.
    let off = &*ManuallyDrop::new(unsafe { PreemptOff::inherit() });
    // Another core's request can arrive before this one has its P.
    let Some(p) = Local::if_adopted(off) else { return on_other_trap(off, frame) };
    match frame.vector() {
        apic::TIMER if !shutdown::is_ending(off) => {
            apic::end_of_interrupt();
            stall::check(p, frame);
            diagnostics::on_timer(p, frame);
            sysmon::on_timer(p);
        }
        apic::PREEMPT if !shutdown::is_ending(off) => {
            apic::end_of_interrupt();
            preempt::on_signal(off, frame);
        }
        _ => on_other_trap(off, frame),
    }
}

/// Kept apart, so that preemption does not pay for this one's frame.
#[inline(never)]
fn on_other_trap(off: &PreemptOff, frame: &mut TrapFrame) {
    match frame.vector() {
        traps::NMI => on_nmi(off, frame),
        traps::PAGE_FAULT => on_page_fault(off, frame),
        vector @ ..traps::FIRST_INTERRUPT => {
            let (name, code) = (traps::exception_name(vector), frame.error_code);
            let headline =
                format_args!("fatal error: {name} (vector {vector}, error code {code:#x})");
            report::crash_at(frame.position(), headline)
        }
        vector if vector == apic::SPURIOUS || pic::VECTORS.contains(&vector) => {}
        vector => {
            interrupts::quieten(vector);
            apic::end_of_interrupt();
            if shutdown::is_ending(off) {
                return shutdown::on_interrupt();
            }
            match (vector, Local::if_adopted(off)) {
                (apic::FLUSH_TLB, _) => tlb::catch_up(off),
                (apic::INPUT, Some(p)) => {
                    io::stdin::on_interrupt(p);
                    if input::wants_quit() {
                        quit::now(off, frame);
                    }
                }
                (apic::FREEZE, _) => freeze::on_interrupt(off, frame),
                (apic::QUIT, _) => quit::now(off, frame),
                (_, Some(p)) => hw::on_interrupt(p, vector),
                _ => {}
            }
        }
    }
}

fn on_nmi(off: &PreemptOff, frame: &TrapFrame) {
    if !freeze::on_nmi(off, frame) {
        shutdown::on_nmi(off);
        if !shutdown::is_ending(off) {
            quit::on_nmi(off, frame);
        }
    }
}

fn on_page_fault(off: &PreemptOff, frame: &TrapFrame) {
    let address = Cr2::read_raw() as usize;
    let code = PageFaultErrorCode::from_bits_retain(frame.error_code as u64);
    let is_missing = !code.contains(PageFaultErrorCode::PROTECTION_VIOLATION);
    if !(is_missing && growth::on_missing_page(off, frame, address)) {
        let access = match code {
            _ if code.contains(PageFaultErrorCode::INSTRUCTION_FETCH) => "executing",
            _ if code.contains(PageFaultErrorCode::CAUSED_BY_WRITE) => "writing",
            _ => "reading",
        };
        report::crash_at(
            frame.position(),
            format_args!("fatal error: page fault {access} address {address:#x}"),
        )
    }
}
