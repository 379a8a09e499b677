//! A driver for QEMU's teaching device: `gokern run edu --qemu-arg=-device --qemu-arg=edu`.

#![no_std]
use gokern::hw::{DmaBuffer, pci};
use gokern::prelude::*;

const FACTORIAL: usize = 0x08;
const STATUS: usize = 0x20;
const PENDING: usize = 0x24;
const ACKNOWLEDGE: usize = 0x64;
/// Four registers: source, destination, length and command.
const DMA: usize = 0x80;

const INTERRUPT_ON_FACTORIAL: u32 = 0x80;
const DMA_IN: u64 = 0b101;
const DMA_OUT: u64 = 0b111;
const DEVICE_MEMORY: u64 = 0x4_0000;

fn main() -> io::Result<()> {
    let missing = io::Error::new(io::ErrorKind::NotFound, "add --qemu-arg=-device --qemu-arg=edu");
    let device = pci::devices().find(|it| (it.vendor_id, it.device_id) == (0x1234, 0x11e8));
    let mut buffer = DmaBuffer::new(64)?;
    let memory = buffer.physical_address();
    assert!(memory < 1 << 28, "the device has 28 address bits");
    // SAFETY: nothing else drives it, and each transfer is within `buffer` and awaited.
    let device = unsafe { device.ok_or(missing)?.open() };
    let (registers, irq) = (device.map_bar(0)?, device.irq()?);
    let wait = || {
        irq.wait();
        registers.write(ACKNOWLEDGE, registers.read::<u32>(PENDING));
    };

    registers.write(STATUS, INTERRUPT_ON_FACTORIAL);
    registers.write(FACTORIAL, 10_u32);
    wait();
    println!("{}: 10! = {}", device.device(), registers.read::<u32>(FACTORIAL));

    let mut text = *b"there and back";
    buffer.write_bytes(0, &text);
    for (from, to, command) in
        [(memory, DEVICE_MEMORY, DMA_IN), (DEVICE_MEMORY, memory + 32, DMA_OUT)]
    {
        for (index, word) in [from, to, text.len() as u64, command].into_iter().enumerate() {
            registers.write(DMA + 8 * index, word);
        }
        wait();
    }
    buffer.read_bytes(32, &mut text);
    println!("by DMA: {}", text.escape_ascii());
    Ok(())
}
