//! The local APIC: this core's timer, and interrupts to other cores.
//!
//! It runs in x2APIC mode wherever the CPU has one, and memory-mapped otherwise.

use super::core_local::CORES;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;
use x86_64::instructions::interrupts::without_interrupts;
use x86_64::registers::model_specific::Msr;

/// The serial port and the keyboard.
pub const INPUT: u8 = 0x40;
/// The first of 32, one for each interrupt that a driver asks for.
pub const FIRST_DEVICE: u8 = 0x60;
/// The timer, and so sysmon.
pub const TIMER: u8 = 0xf0;
/// Stands in for Go's SIGURG.
pub const PREEMPT: u8 = 0xf1;
/// Only ends a halt.
pub const WAKE: u8 = 0xf2;
/// Asks for a TLB flush.
pub const FLUSH_TLB: u8 = 0xf3;
/// Holds a core still for a dump.
pub const FREEZE: u8 = 0xf8;
/// Ends the program with a dump.
pub const QUIT: u8 = 0xf9;
/// Takes no end-of-interrupt.
pub const SPURIOUS: u8 = 0xff;

const IA32_APIC_BASE: u32 = 0x1b;
const BASE_ENABLE: u64 = 1 << 11;
const BASE_X2APIC: u64 = 1 << 10;
const FIRST_X2APIC_MSR: u32 = 0x800;

const SOFTWARE_ENABLE: u32 = 1 << 8;
const MASKED: u32 = 1 << 16;
const DIVIDE_BY_16: u32 = 0b0011;
const SEND_PENDING: u32 = 1 << 12;
const DELIVER_NMI: u32 = 0x400;
const ASSERT: u32 = 1 << 14;
const TO_SELF: u32 = 0b01 << 18;

/// Offsets in the memory-mapped page, in units of 16 bytes.
#[derive(Clone, Copy)]
enum Register {
    Id = 0x02,
    TaskPriority = 0x08,
    EndOfInterrupt = 0x0b,
    Spurious = 0x0f,
    Command = 0x30,
    Destination = 0x31,
    Timer = 0x32,
    LegacyInterrupt = 0x35,
    ExternalNmi = 0x36,
    Error = 0x37,
    InitialCount = 0x38,
    CurrentCount = 0x39,
    Divide = 0x3e,
}

/// What one core can send another.
#[derive(Clone, Copy)]
pub enum Message {
    Interrupt(u8),
    NonMaskable,
    Init,
    /// Start in real mode at this page.
    Startup(u8),
}

/// The mapped registers, or null in x2APIC mode.
static REGISTERS: AtomicPtr<[u32; 4]> = AtomicPtr::new(core::ptr::null_mut());

/// Chooses the mode for all cores. `map` maps a device's page, uncached.
pub fn choose_mode(map: impl FnOnce(usize) -> *mut u8) {
    let features = raw_cpuid::CpuId::new().get_feature_info();
    assert!(features.as_ref().is_some_and(|cpu| cpu.has_apic()), "this CPU has no local APIC");
    if !features.is_some_and(|cpu| cpu.has_x2apic()) {
        // SAFETY: the MSR exists, since the APIC does.
        let base = unsafe { Msr::new(IA32_APIC_BASE).read() };
        REGISTERS.store(map(base as usize & !0xfff).cast(), Relaxed);
    }
}

/// Whether the chosen mode is x2APIC.
pub fn is_x2apic() -> bool {
    REGISTERS.load(Relaxed).is_null()
}

/// Enables this core's APIC with the timer stopped, and returns its id.
pub fn enable() -> u32 {
    let mut base = Msr::new(IA32_APIC_BASE);
    // SAFETY: the modes are entered in the order that the manual allows, and
    // neither is ever left: firmware may have locked x2APIC on.
    unsafe {
        base.write(base.read() | BASE_ENABLE);
        if is_x2apic() {
            base.write(base.read() | BASE_X2APIC);
        }
    }
    write(Register::Spurious, SOFTWARE_ENABLE | u32::from(SPURIOUS));
    write(Register::TaskPriority, 0);
    write(Register::LegacyInterrupt, MASKED);
    write(Register::Error, MASKED | u32::from(SPURIOUS));
    write(Register::Divide, DIVIDE_BY_16);
    write(Register::Timer, TIMER.into());
    set_timer(0);
    // Firmware may have left an interrupt in service at each of 16 priorities.
    (0..16).for_each(|_| end_of_interrupt());
    if is_x2apic() { read(Register::Id) } else { read(Register::Id) >> 24 }
}

/// Has the board's NMI wire, LINT1, reach this core.
pub fn accept_external_nmi() {
    write(Register::ExternalNmi, DELIVER_NMI);
}

/// Whether the chosen mode can address this APIC id.
pub fn can_address(apic_id: u32) -> bool {
    apic_id < if is_x2apic() { u32::MAX } else { 0xff }
}

pub fn end_of_interrupt() {
    write(Register::EndOfInterrupt, 0);
}

/// Fires the timer once, after `ticks`. Zero stops it.
pub fn set_timer(ticks: u32) {
    write(Register::InitialCount, ticks);
}

/// The ticks that the timer has left.
pub fn timer_remaining() -> u32 {
    read(Register::CurrentCount)
}

/// Raises `vector` on `core`, which may be this one.
pub fn interrupt(core: usize, vector: u8) {
    send(CORES[core].apic_id.load(Relaxed), Message::Interrupt(vector));
}

/// Sends `core` an NMI.
pub fn send_nmi(core: usize) {
    send(CORES[core].apic_id.load(Relaxed), Message::NonMaskable);
}

/// Raises `vector` on this core, which takes one write and no fence.
#[inline]
pub fn interrupt_self(vector: u8) {
    write(Register::Command, TO_SELF | ASSERT | u32::from(vector));
}

/// Sends `message`, after every earlier store.
pub fn send(apic_id: u32, message: Message) {
    let command = ASSERT
        | match message {
            Message::Interrupt(vector) => vector.into(),
            Message::NonMaskable => DELIVER_NMI,
            Message::Init => 0x500,
            Message::Startup(page) => 0x600 | u32::from(page),
        };
    if is_x2apic() {
        // Writes to x2APIC MSRs do not wait for stores.
        // SAFETY: SSE2 is part of x86-64, and x2APIC mode is on.
        unsafe {
            core::arch::x86_64::_mm_mfence();
            core::arch::x86_64::_mm_lfence();
            msr(Register::Command).write(u64::from(apic_id) << 32 | u64::from(command));
        }
    } else {
        // Handlers send too, and must not come between the two writes.
        without_interrupts(|| {
            let is_pending = |_: &u32| read(Register::Command) & SEND_PENDING != 0;
            (0..1_000_000).take_while(is_pending).for_each(|_| core::hint::spin_loop());
            write(Register::Destination, apic_id << 24);
            write(Register::Command, command);
        });
    }
}

fn msr(register: Register) -> Msr {
    Msr::new(FIRST_X2APIC_MSR + register as u32)
}

fn read(register: Register) -> u32 {
    let registers = REGISTERS.load(Relaxed);
    // SAFETY: `choose_mode` mapped the page, or `enable` turned the MSRs on.
    unsafe {
        if registers.is_null() {
            msr(register).read() as u32
        } else {
            registers.add(register as usize).cast::<u32>().read_volatile()
        }
    }
}

fn write(register: Register, value: u32) {
    let registers = REGISTERS.load(Relaxed);
    // SAFETY: as in `read`; the IDT has a handler for whatever this can raise.
    unsafe {
        if registers.is_null() {
            msr(register).write(value.into());
        } else {
            registers.add(register as usize).cast::<u32>().write_volatile(value);
        }
    }
}
