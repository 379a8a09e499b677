//! Intel's 8254x (e1000) and 82574 (e1000e), through the legacy descriptors that both have.
//!
//! The card owns the descriptors from its head up to the tail that we write, and sets
//! `DONE` in each when it has finished with it.

use super::{Card, MAX_FRAME};
use crate::hw::{DmaBuffer, Irq, Mmio, pci};
use crate::io::{Error, ErrorKind, Result};
use crate::time::{Duration, sleep};
use alloc::boxed::Box;

pub const VENDOR: u16 = 0x8086;
/// The 82544GC, 82540EM, 82545EM and 82574L.
pub const DEVICES: [u16; 4] = [0x100c, 0x100e, 0x100f, 0x10d3];

const CONTROL: usize = 0x0000;
const DETECT_SPEED: u32 = 1 << 5;
const SET_LINK_UP: u32 = 1 << 6;
const RESET: u32 = 1 << 26;

const INTERRUPT_CAUSES: usize = 0x00c0;
const INTERRUPTS_ON: usize = 0x00d0;
const INTERRUPTS_OFF: usize = 0x00d8;
/// Few descriptors are left, none is, or a frame has arrived.
const RECEIVE_CAUSES: u32 = 1 << 4 | 1 << 6 | 1 << 7;

const RECEIVE_CONTROL: usize = 0x0100;
/// Enable, accept broadcasts, and strip the checksum. Buffers are 2 KiB by default.
const RECEIVING: u32 = 1 << 1 | 1 << 15 | 1 << 26;
const TRANSMIT_CONTROL: usize = 0x0400;
/// Enable, pad short frames, and the full-duplex collision threshold and distance.
const TRANSMITTING: u32 = 1 << 1 | 1 << 3 | 0x0f << 4 | 0x3f << 12;
const TRANSMIT_GAP: usize = 0x0410;
const COPPER_GAP: u32 = 8 | 8 << 10 | 6 << 20;

/// Each ring's registers start at one of these, and have the offsets that follow.
const RECEIVE_RING: usize = 0x2800;
const TRANSMIT_RING: usize = 0x3800;
const BASE: usize = 0x00;
const LENGTH: usize = 0x08;
const HEAD: usize = 0x10;
const TAIL: usize = 0x18;

const MULTICAST_TABLE: core::ops::Range<usize> = 0x5200..0x5400;
/// A reset loads it from the card's EEPROM.
const OWN_ADDRESS: usize = 0x5400;

/// A descriptor is a buffer's address, then a word with a length in its low 16 bits.
const DESCRIPTOR_SIZE: usize = 16;
const DONE: u64 = 1 << 32;
const ENDS_FRAME: u64 = 1 << 33;
/// Receive errors, apart from those of the IP and TCP checksums, which the stack checks.
const DAMAGED: u64 = 0b1001_0111 << 40;
/// End the frame, add its checksum, and report when done.
const SEND: u64 = 0b1011 << 24;

const SLOTS: usize = 256;
const BUFFER_SIZE: usize = 2048;
/// Receive descriptors go back this many at a time, to save writes to the card.
const REFILL: usize = 16;

struct Ring {
    descriptors: DmaBuffer,
    buffers: DmaBuffer,
    next: usize,
}

impl Ring {
    fn new(state: u64) -> Result<Self> {
        let descriptors = DmaBuffer::new(SLOTS * DESCRIPTOR_SIZE)?;
        let mut ring = Self { descriptors, buffers: DmaBuffer::new(SLOTS * BUFFER_SIZE)?, next: 0 };
        (0..SLOTS).for_each(|slot| ring.describe(slot, state));
        Ok(ring)
    }

    fn describe(&mut self, slot: usize, state: u64) {
        let buffer = self.buffers.physical_address() + (slot * BUFFER_SIZE) as u64;
        self.descriptors.write(slot * DESCRIPTOR_SIZE, buffer);
        self.descriptors.write(slot * DESCRIPTOR_SIZE + 8, state);
    }

    fn state(&self, slot: usize) -> u64 {
        self.descriptors.read(slot % SLOTS * DESCRIPTOR_SIZE + 8)
    }

    fn advance(&mut self, state: u64) {
        self.describe(self.next, state);
        self.next = (self.next + 1) % SLOTS;
    }

    fn install(&self, registers: &Mmio, first: usize, tail: usize) {
        let address = self.descriptors.physical_address();
        registers.write(first + BASE, address as u32);
        registers.write(first + BASE + 4, (address >> 32) as u32);
        registers.write(first + LENGTH, self.descriptors.size() as u32);
        registers.write(first + HEAD, 0_u32);
        registers.write(first + TAIL, tail as u32);
    }
}

struct E1000 {
    registers: Mmio,
    received: Ring,
    sent: Ring,
}

pub fn start(device: pci::Handle) -> Result<(Box<dyn Card>, Irq)> {
    let registers = device.map_bar(0)?;
    reset(&registers)?;
    let (received, sent, irq) = (Ring::new(0)?, Ring::new(DONE)?, device.irq()?);
    registers.write(CONTROL, registers.read::<u32>(CONTROL) | SET_LINK_UP | DETECT_SPEED);
    MULTICAST_TABLE.step_by(4).for_each(|word| registers.write(word, 0_u32));
    received.install(&registers, RECEIVE_RING, SLOTS - 1);
    sent.install(&registers, TRANSMIT_RING, 0);
    registers.write(TRANSMIT_GAP, COPPER_GAP);
    registers.write(TRANSMIT_CONTROL, TRANSMITTING);
    registers.write(RECEIVE_CONTROL, RECEIVING);
    registers.write(INTERRUPTS_ON, RECEIVE_CAUSES);
    Ok((Box::new(E1000 { registers, received, sent }), irq))
}

fn reset(registers: &Mmio) -> Result<()> {
    registers.write(INTERRUPTS_OFF, u32::MAX);
    registers.write(CONTROL, registers.read::<u32>(CONTROL) | RESET);
    // Long enough for the EEPROM to be read, too.
    sleep(Duration::from_millis(25));
    if registers.read::<u32>(CONTROL) & RESET != 0 {
        return Err(Error::new(ErrorKind::NetworkDown, "the e1000 card did not reset"));
    }
    registers.write(INTERRUPTS_OFF, u32::MAX);
    Ok(())
}

impl E1000 {
    /// The state of the next receive descriptor, if the card has filled it.
    fn arrival(&self) -> Option<u64> {
        let look = || Some(self.received.state(self.received.next)).filter(|it| it & DONE != 0);
        look().or_else(|| {
            // A frame that came just before this has lost its interrupt, so look again.
            self.registers.write(INTERRUPT_CAUSES, u32::MAX);
            // The write is posted, and a read pushes it through.
            self.registers.read::<u32>(CONTROL);
            look()
        })
    }
}

impl Card for E1000 {
    fn address(&self) -> [u8; 6] {
        let word = |offset| self.registers.read::<u32>(OWN_ADDRESS + offset).to_le_bytes();
        core::array::from_fn(|index| word(index / 4 * 4)[index % 4])
    }

    fn receive(&mut self, frame: &mut [u8; MAX_FRAME]) -> Option<usize> {
        loop {
            let (state, slot) = (self.arrival()?, self.received.next);
            let len = usize::from(state as u16);
            let is_sound = state & (ENDS_FRAME | DAMAGED) == ENDS_FRAME && len <= MAX_FRAME;
            if is_sound {
                self.received.buffers.read_bytes(slot * BUFFER_SIZE, &mut frame[..len]);
            }
            self.received.advance(0);
            if self.received.next.is_multiple_of(REFILL) {
                self.registers.write(RECEIVE_RING + TAIL, slot as u32);
            }
            if is_sound {
                return Some(len);
            }
        }
    }

    fn transmit(&mut self, frame: &[u8]) -> bool {
        // One slot stays empty, since a tail that met the head would mean an empty ring.
        let has_room = self.sent.state(self.sent.next + 1) & DONE != 0;
        if has_room {
            self.sent.buffers.write_bytes(self.sent.next * BUFFER_SIZE, frame);
            self.sent.advance(SEND | frame.len() as u64);
        }
        has_room
    }

    fn flush(&mut self) {
        self.registers.write(TRANSMIT_RING + TAIL, self.sent.next as u32);
    }
}
