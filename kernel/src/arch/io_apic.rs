//! The I/O APIC, which turns a device's wire into an interrupt on one core.

use core::ptr::NonNull;

/// The bytes that its registers take.
pub const SIZE: usize = 0x20;

/// Offsets of the two memory-mapped registers, through which all others are reached.
const SELECT: usize = 0x00;
const WINDOW: usize = 0x10;

const VERSION: u32 = 0x01;
/// Each pin has two registers from here on: how to deliver, then where.
const REDIRECTIONS: u32 = 0x10;

const ACTIVE_LOW: u32 = 1 << 13;
const LEVEL_TRIGGERED: u32 = 1 << 15;
const MASKED: u32 = 1 << 16;

/// How a device drives its wire. The default is the ISA bus's.
#[derive(Clone, Copy, Default)]
pub struct Signal {
    pub is_active_low: bool,
    pub is_level_triggered: bool,
}

pub struct IoApic {
    registers: NonNull<u8>,
    pins: u32,
}

// SAFETY: the registers look the same from every core.
unsafe impl Send for IoApic {}

impl IoApic {
    /// Masks every pin. Returns `None` if nothing answers.
    ///
    /// # Safety
    /// `registers` maps [`SIZE`] bytes of an I/O APIC or of nothing, for this use alone.
    pub unsafe fn new(registers: *mut u8) -> Option<Self> {
        let mut this = Self { registers: NonNull::new(registers)?, pins: 0 };
        let version = Some(this.read(VERSION)).filter(|&bits| bits != 0 && bits != u32::MAX)?;
        this.pins = (version >> 16 & 0xff) + 1;
        (0..this.pins).for_each(|pin| this.write(REDIRECTIONS + 2 * pin, MASKED));
        Some(this)
    }

    pub fn pins(&self) -> u32 {
        self.pins
    }

    /// Has `pin` raise `vector` on the core with `apic_id`.
    pub fn connect(&mut self, pin: u32, signal: Signal, vector: u8, apic_id: u8) {
        assert!(pin < self.pins && vector >= super::traps::FIRST_INTERRUPT);
        let polarity = if signal.is_active_low { ACTIVE_LOW } else { 0 };
        let trigger = if signal.is_level_triggered { LEVEL_TRIGGERED } else { 0 };
        self.write(REDIRECTIONS + 2 * pin + 1, u32::from(apic_id) << 24);
        self.write(REDIRECTIONS + 2 * pin, polarity | trigger | u32::from(vector));
    }

    /// Holds back `pin`'s interrupts, or lets them through again.
    pub fn set_masked(&mut self, pin: u32, is_masked: bool) {
        let delivery = self.read(REDIRECTIONS + 2 * pin) & !MASKED;
        self.write(REDIRECTIONS + 2 * pin, delivery | if is_masked { MASKED } else { 0 });
    }

    fn read(&mut self, register: u32) -> u32 {
        // SAFETY: `select` returns a mapped register.
        unsafe { self.select(register).read_volatile() }
    }

    fn write(&mut self, register: u32, value: u32) {
        // SAFETY: as in `read`; the IDT has a handler for whatever this can raise.
        unsafe { self.select(register).write_volatile(value) }
    }

    /// Returns the window, which now shows `register`.
    fn select(&mut self, register: u32) -> NonNull<u32> {
        // SAFETY: the promise made to `new`; `&mut` keeps the two accesses together.
        unsafe {
            self.registers.add(SELECT).cast::<u32>().write_volatile(register);
            self.registers.add(WINDOW).cast()
        }
    }
}
