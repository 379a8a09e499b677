//! Finding PCI devices, and taking charge of one.

use super::{Irq, Mmio, map_mmio};
use crate::cpu::SpinLock;
use crate::io::{Error, ErrorKind, Result};
use crate::machine::interrupts;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use virtio_drivers::transport::pci::bus::{
    Command, ConfigurationAccess, DeviceFunction, HeaderType, PciRoot,
};
use x86_64::instructions::port::Port;

/// Offsets in a device's configuration.
const HEADER_TYPE: u8 = 0x0c;
const BRIDGE_BUSES: u8 = 0x18;
const INTERRUPT: u8 = 0x3c;
const HAS_MANY_FUNCTIONS: u32 = 1 << 23;

/// Capabilities, and the bits of their first words.
const MSI: u8 = 0x05;
const MSI_ENABLE: u32 = 1 << 16;
const MSI_VECTORS_ENABLED: u32 = 0b111 << 20;
const MSI_HAS_LONG_ADDRESS: u32 = 1 << 23;
const MSI_CAN_MASK: u32 = 1 << 24;
const MSI_X: u8 = 0x11;
const MSI_X_ENABLE: u32 = 1 << 31;
const MSI_X_MASK_ALL: u32 = 1 << 30;
/// As many as fit in the configuration, in case the list is a ring.
const MAX_CAPABILITIES: usize = 48;

/// One function of a PCI device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Who made it.
    pub vendor_id: u16,
    /// Which of the vendor's products it is.
    pub device_id: u16,
    /// What kind of device it is: class, subclass and programming interface.
    pub class: [u8; 3],
    pub(crate) place: DeviceFunction,
}

/// The devices on bus 0 and behind its bridges.
pub fn devices() -> impl Iterator<Item = Device> {
    let (mut buses, mut found) = (vec![0], Vec::new());
    while let Some(bus) = buses.pop() {
        for (place, info) in root().enumerate_bus(bus) {
            // A device with one function may answer for all eight.
            let header = Ports.read_word(DeviceFunction { function: 0, ..place }, HEADER_TYPE);
            if place.function != 0 && header & HAS_MANY_FUNCTIONS == 0 {
                continue;
            }
            if info.header_type == HeaderType::PciPciBridge {
                let [_, behind, ..] = Ports.read_word(place, BRIDGE_BUSES).to_le_bytes();
                buses.extend((behind > bus).then_some(behind));
            }
            let class = [info.class, info.subclass, info.prog_if];
            found.push(Device {
                vendor_id: info.vendor_id,
                device_id: info.device_id,
                class,
                place,
            });
        }
    }
    found.into_iter()
}

impl Device {
    /// Reads the word of its configuration at byte `offset`.
    ///
    /// # Panics
    /// If `offset` is not a multiple of 4.
    pub fn read_config(&self, offset: u8) -> u32 {
        Ports.read_word(self.place, offset)
    }

    /// Where in its configuration each capability with this `id` starts.
    pub fn capabilities(&self, id: u8) -> impl Iterator<Item = u8> + use<> {
        let root = root();
        let all = root.capabilities(self.place).take(MAX_CAPABILITIES);
        Vec::from_iter(all.filter(|found| found.id == id).map(|found| found.offset)).into_iter()
    }

    /// Takes charge of the device, and lets it answer to its registers and reach memory.
    ///
    /// # Safety
    /// Nothing else drives it: the console has the display, and `net` the first card
    /// that it knows. Nothing done through the handle or its registers moves those
    /// registers, or makes the device touch memory other than a
    /// [`DmaBuffer`](super::DmaBuffer) that is alive.
    pub unsafe fn open(self) -> Handle {
        let handle = Handle(self);
        handle.change_command(|command| command | Command::MEMORY_SPACE | Command::BUS_MASTER);
        handle
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vendor_id, device_id, class: [class, subclass, _], place } = self;
        write!(f, "{place} {class:02x}{subclass:02x}: {vendor_id:04x}:{device_id:04x}")
    }
}

/// A device that the program has taken charge of. Dropping this leaves it running.
#[derive(Debug)]
pub struct Handle(Device);

impl Handle {
    /// Which device it is.
    pub fn device(&self) -> &Device {
        &self.0
    }

    /// Writes the word of its configuration at byte `offset`.
    ///
    /// # Panics
    /// If `offset` is not a multiple of 4.
    pub fn write_config(&self, offset: u8, value: u32) {
        Ports.write_word(self.0.place, offset, value);
    }

    /// Maps the registers that base address register `index` names. The device is
    /// deaf for a moment, while their size is measured.
    pub fn map_bar(&self, index: u8) -> Result<Mmio> {
        let bars = root().bars(self.0.place).unwrap_or_default();
        let range =
            bars.get(usize::from(index)).and_then(|bar| bar.as_ref()?.memory_address_size());
        let missing = Error::new(ErrorKind::NotFound, "the device has no memory at that BAR");
        let (address, size) = range.filter(|&(address, _)| address != 0).ok_or(missing)?;
        // SAFETY: they are this device's registers, and the rest was promised to `open`.
        Ok(unsafe { map_mmio(address, size as usize) })
    }

    /// Connects the device's interrupt: by MSI if it has that, or else by the first
    /// entry of its MSI-X table, or else by the wire that firmware noted for it.
    pub fn irq(&self) -> Result<Irq> {
        let (irq, is_by_wire) = if let Some(capability) = self.0.capabilities(MSI).next() {
            (self.connect_msi(capability)?, false)
        } else if let Some(capability) = self.0.capabilities(MSI_X).next() {
            (self.connect_msi_x(capability)?, false)
        } else {
            (self.connect_wire()?, true)
        };
        self.change_command(|mut command| {
            command.set(Command::INTERRUPT_DISABLE, !is_by_wire);
            command
        });
        Ok(irq)
    }

    fn connect_msi(&self, capability: u8) -> Result<Irq> {
        let (irq, address, value) = Irq::for_message()?;
        let control = self.0.read_config(capability);
        let high_half = (control & MSI_HAS_LONG_ADDRESS != 0).then_some(0);
        let mask = (control & MSI_CAN_MASK != 0).then_some(0);
        let words = [Some(address), high_half, Some(value), mask].into_iter().flatten();
        for (word, offset) in words.zip((capability..=u8::MAX).step_by(4).skip(1)) {
            self.write_config(offset, word);
        }
        self.write_config(capability, control & !MSI_VECTORS_ENABLED | MSI_ENABLE);
        Ok(irq)
    }

    fn connect_msi_x(&self, capability: u8) -> Result<Irq> {
        let table = self.0.read_config(capability + 4);
        let (bar, first_entry) = (self.map_bar(table as u8 & 0b111)?, table as usize & !0b111);
        let (irq, address, value) = Irq::for_message()?;
        // The last word unmasks the entry.
        for (index, word) in [address, 0, value, 0].into_iter().enumerate() {
            bar.write(first_entry + 4 * index, word);
        }
        let control = self.0.read_config(capability);
        self.write_config(capability, control & !MSI_X_MASK_ALL | MSI_X_ENABLE);
        Ok(irq)
    }

    fn connect_wire(&self) -> Result<Irq> {
        match self.0.read_config(INTERRUPT).to_le_bytes() {
            [line @ 1..=0xfe, 1..=4, ..] => Irq::for_wire(interrupts::pci_wire(line)),
            _ => Err(Error::new(ErrorKind::Unsupported, "the device has no interrupt")),
        }
    }

    fn change_command(&self, change: impl FnOnce(Command) -> Command) {
        let (_, command) = root().get_status_command(self.0.place);
        root().set_command(self.0.place, change(command));
    }
}

pub(crate) fn root() -> PciRoot<Ports> {
    PciRoot::new(Ports)
}

/// Configuration through the two I/O ports that every PC has.
pub(crate) struct Ports;

impl Ports {
    fn select<T>(place: DeviceFunction, offset: u8, access: impl FnOnce(Port<u32>) -> T) -> T {
        const ENABLE: u32 = 1 << 31;
        static ADDRESS: SpinLock<Port<u32>> = SpinLock::new(Port::new(0xcf8));

        assert!(offset.is_multiple_of(4), "offset {offset:#x} is not aligned to 4 bytes");
        let address =
            u32::from_le_bytes([offset, place.device << 3 | place.function, place.bus, 0]);
        let mut port = ADDRESS.lock();
        // SAFETY: this only chooses a register, and the lock keeps it chosen.
        unsafe { port.write(ENABLE | address) };
        access(Port::new(0xcfc))
    }
}

impl ConfigurationAccess for Ports {
    fn read_word(&self, place: DeviceFunction, offset: u8) -> u32 {
        // SAFETY: the PCI specification forbids side effects on reading configuration.
        Self::select(place, offset, |mut data| unsafe { data.read() })
    }

    fn write_word(&mut self, place: DeviceFunction, offset: u8, value: u32) {
        // SAFETY: the type is private, and writes are made only for a device that is open.
        Self::select(place, offset, |mut data| unsafe { data.write(value) });
    }

    unsafe fn unsafe_clone(&self) -> Self {
        Self
    }
}
