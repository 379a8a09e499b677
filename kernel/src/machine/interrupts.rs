//! Routing devices' interrupts to cores: by message, or through an I/O APIC's wire.
//!
//! A PCI device holds its wire until its driver, a goroutine, has run. So the handler
//! masks the wire, and the driver unmasks it when it next waits.

use super::firmware::{Firmware, Wire};
use super::handler_lock::HandlerLock;
use crate::arch::apic;
use crate::arch::core_local::CORES;
use crate::arch::io_apic::{self, IoApic, Signal};
use crate::memory::permanent;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use spin::Once;

/// How many vectors there are from [`apic::FIRST_DEVICE`] on.
pub const DEVICE_VECTORS: usize = 32;
const NO_WIRE: u32 = u32::MAX;
/// A write here is an interrupt for the core whose APIC id is in bits 12 to 19.
const MESSAGE_WINDOW: u32 = 0xfee0_0000;

/// Each with the number of the wire on its first pin.
static IO_APICS: HandlerLock<Vec<(u32, IoApic)>> = HandlerLock::new(Vec::new());
static ISA_WIRES: Once<[Wire; 16]> = Once::new();
/// The number of the PCI wire behind each device vector.
static PCI_WIRES: [AtomicU32; DEVICE_VECTORS] = [const { AtomicU32::new(NO_WIRE) }; _];

/// No I/O APIC has the wire, or can address the core.
#[derive(Debug)]
pub struct NoRoute;

/// Finds the I/O APICs, and masks every wire.
pub fn init(firmware: &Firmware) {
    let found = firmware.io_apics().iter().filter_map(|place| {
        // SAFETY: the address is the firmware's or the standard one, and is mapped once.
        let io_apic = unsafe { IoApic::new(permanent::device(place.address, io_apic::SIZE)) }?;
        Some((place.first_wire, io_apic))
    });
    let found = found.collect();
    IO_APICS.with(|none| *none = found);
    ISA_WIRES.call_once(|| core::array::from_fn(|irq| firmware.isa_wire(irq as u8)));
}

/// Has `wire` raise `vector` on `core`. `start::wiring` gives each vector its handler.
pub fn route(wire: Wire, vector: u8, core: usize) -> Result<(), NoRoute> {
    let apic_id = short_apic_id(core)?;
    with_pin(wire.number, |io_apic, pin| io_apic.connect(pin, wire.signal, vector, apic_id))
}

/// Where a device writes a vector, to raise it on `core`.
pub fn message_address(core: usize) -> Result<u32, NoRoute> {
    Ok(MESSAGE_WINDOW | u32::from(short_apic_id(core)?) << 12)
}

/// The wire that firmware means by `line` in a PCI device's configuration.
pub fn pci_wire(line: u8) -> Wire {
    let isa = ISA_WIRES.get().and_then(|wires| wires.get(usize::from(line)));
    let is_active_low = isa.is_none_or(|wire| wire.signal.is_active_low);
    Wire {
        number: isa.map_or(line.into(), |wire| wire.number),
        signal: Signal { is_active_low, is_level_triggered: true },
    }
}

/// The device vector that `wire` raises already, since devices can share one.
pub fn vector_of(wire: Wire) -> Option<u8> {
    let index = PCI_WIRES.iter().position(|number| number.load(SeqCst) == wire.number)?;
    Some(apic::FIRST_DEVICE + index as u8)
}

/// [`route`] for a PCI wire and a device vector, which [`quieten`] then masks.
pub fn route_pci(wire: Wire, vector: u8, core: usize) -> Result<(), NoRoute> {
    let number = &PCI_WIRES[usize::from(vector - apic::FIRST_DEVICE)];
    number.store(wire.number, SeqCst);
    route(wire, vector, core).inspect_err(|_| number.store(NO_WIRE, SeqCst))
}

/// Masks the PCI wire behind `vector`, if there is one. It precedes the end-of-interrupt,
/// which would otherwise raise the vector again.
#[inline]
pub fn quieten(vector: u8) {
    set_masked(vector, true);
}

/// Undoes [`quieten`].
pub fn listen(vector: u8) {
    set_masked(vector, false);
}

#[inline]
fn set_masked(vector: u8, is_masked: bool) {
    let wire = PCI_WIRES.get(usize::from(vector.wrapping_sub(apic::FIRST_DEVICE)));
    if let Some(number) = wire.map(|it| it.load(SeqCst)).filter(|&it| it != NO_WIRE) {
        _ = with_pin(number, |io_apic, pin| io_apic.set_masked(pin, is_masked));
    }
}

fn short_apic_id(core: usize) -> Result<u8, NoRoute> {
    CORES[core].apic_id.load(Relaxed).try_into().map_err(|_| NoRoute)
}

fn with_pin(wire: u32, work: impl FnOnce(&mut IoApic, u32)) -> Result<(), NoRoute> {
    IO_APICS.with(|io_apics| {
        let (first, io_apic) = io_apics
            .iter_mut()
            .find(|(first, io_apic)| (*first..first + io_apic.pins()).contains(&wire))
            .ok_or(NoRoute)?;
        work(io_apic, wire - *first);
        Ok(())
    })
}
