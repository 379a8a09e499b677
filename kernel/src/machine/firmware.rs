//! What the ACPI tables say about the machine.

use super::reset::Switch;
use crate::arch::io_apic::Signal;
use crate::arch::paging::physical_to_pointer;
use acpi::address::{AddressSpace, GenericAddress};
use acpi::sdt::fadt::Fadt;
use acpi::sdt::madt::{Madt, MadtEntry};
use acpi::{AcpiTables, Handler, HpetInfo, PciAddress, RawPhysicalMapping};
use alloc::vec::Vec;
use core::ptr::NonNull;

const PROCESSOR_ENABLED: u32 = 1;
/// In an override's flags. Other values mean the ISA bus's own.
const ACTIVE_LOW: u16 = 0b0011;
const LEVEL_TRIGGERED: u16 = 0b1100;

/// Where the MultiProcessor Specification puts the first I/O APIC.
const STANDARD_IO_APIC: IoApicPlace = IoApicPlace { address: 0xfec0_0000, first_wire: 0 };

pub struct IoApicPlace {
    pub address: usize,
    pub first_wire: u32,
}

/// An interrupt input, numbered across all I/O APICs: ACPI's global system interrupt.
#[derive(Clone, Copy)]
pub struct Wire {
    pub number: u32,
    pub signal: Signal,
}

/// Empty on a machine without ACPI, which then runs on one core.
#[derive(Default)]
pub struct Firmware {
    /// The enabled cores, this one included.
    pub apic_ids: Vec<u32>,
    pub pm_timer_port: Option<u16>,
    pub hpet_address: Option<usize>,
    pub reset_switch: Option<Switch>,
    io_apics: Vec<IoApicPlace>,
    /// The ISA interrupts that are not on the wire of the same number, or not as edges.
    overrides: Vec<(u8, Wire)>,
}

impl Firmware {
    /// # Safety
    /// `rsdp` is the physical address that the loader gave.
    pub unsafe fn read(rsdp: usize) -> Self {
        // SAFETY: the caller's promise.
        let Ok(tables) = (unsafe { AcpiTables::from_rsdp(PhysicalMap, rsdp) }) else {
            return Self::default();
        };
        let hpet_address = HpetInfo::new(&tables).ok().map(|hpet| hpet.base_address);
        let mut firmware = Self { hpet_address, ..Self::default() };
        if let Some(madt) = tables.find_table::<Madt>() {
            madt.get().entries().for_each(|entry| firmware.add(entry));
        }
        if let Some(fadt) = tables.find_table::<Fadt>() {
            let fadt = fadt.get();
            firmware.pm_timer_port = fadt.pm_timer_block().ok().flatten().and_then(port);
            // The first revision ends before the reset register.
            if fadt.header.revision >= 2 && { fadt.flags }.supports_system_reset_via_fadt() {
                let register = fadt.reset_register().ok().and_then(port);
                firmware.reset_switch = register.map(|port| (port, fadt.reset_value));
            }
        }
        firmware
    }

    pub fn io_apics(&self) -> &[IoApicPlace] {
        if self.io_apics.is_empty() { &[STANDARD_IO_APIC] } else { &self.io_apics }
    }

    /// The wire of a legacy device's interrupt.
    pub fn isa_wire(&self, irq: u8) -> Wire {
        let moved = self.overrides.iter().find(|(source, _)| *source == irq);
        moved.map_or(Wire { number: irq.into(), signal: Signal::default() }, |&(_, wire)| wire)
    }

    fn add(&mut self, entry: MadtEntry<'_>) {
        match entry {
            MadtEntry::LocalApic(core) => self.add_core(core.apic_id.into(), core.flags),
            MadtEntry::LocalX2Apic(core) => self.add_core(core.x2apic_id, core.flags),
            MadtEntry::IoApic(io_apic) => self.io_apics.push(IoApicPlace {
                address: io_apic.io_apic_address as usize,
                first_wire: io_apic.global_system_interrupt_base,
            }),
            MadtEntry::InterruptSourceOverride(moved) => {
                let signal = Signal {
                    is_active_low: moved.flags & ACTIVE_LOW == ACTIVE_LOW,
                    is_level_triggered: moved.flags & LEVEL_TRIGGERED == LEVEL_TRIGGERED,
                };
                let wire = Wire { number: moved.global_system_interrupt, signal };
                self.overrides.push((moved.irq, wire));
            }
            _ => {}
        }
    }

    fn add_core(&mut self, apic_id: u32, flags: u32) {
        // Some firmware lists a core in both forms.
        if flags & PROCESSOR_ENABLED != 0 && !self.apic_ids.contains(&apic_id) {
            self.apic_ids.push(apic_id);
        }
    }
}

fn port(register: GenericAddress) -> Option<u16> {
    (register.address_space == AddressSpace::SystemIo).then_some(register.address)?.try_into().ok()
}

#[derive(Clone)]
struct PhysicalMap;

/// The trait also serves the AML interpreter, which is not built.
macro_rules! only_for_aml {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self $(, _: $argument)*) $(-> $result)? {
            unreachable!("reading tables needs no device access")
        })*
    };
}

impl Handler for PhysicalMap {
    unsafe fn map_physical_region<T>(&self, physical: usize, size: usize) -> RawPhysicalMapping<T> {
        let start = NonNull::new(physical_to_pointer(physical)).expect("the map is not at zero");
        // SAFETY: the loader mapped all physical memory, tables included.
        unsafe { RawPhysicalMapping::new(physical, start.cast(), size, size) }
    }

    unsafe fn unmap_physical_region<T>(&self, _: RawPhysicalMapping<T>) {}

    only_for_aml! {
        read_u8(usize) -> u8; read_u16(usize) -> u16; read_u32(usize) -> u32; read_u64(usize) -> u64;
        write_u8(usize, u8); write_u16(usize, u16); write_u32(usize, u32); write_u64(usize, u64);
        read_io_u8(u16) -> u8; read_io_u16(u16) -> u16; read_io_u32(u16) -> u32;
        write_io_u8(u16, u8); write_io_u16(u16, u16); write_io_u32(u16, u32);
        read_pci_u8(PciAddress, u16) -> u8; write_pci_u8(PciAddress, u16, u8);
        read_pci_u16(PciAddress, u16) -> u16; write_pci_u16(PciAddress, u16, u16);
        read_pci_u32(PciAddress, u16) -> u32; write_pci_u32(PciAddress, u16, u32);
        nanos_since_boot() -> u64; stall(u64); sleep(u64);
    }
}
