//! virtio-net, on the transport and queues of `virtio-drivers`.
//!
//! That crate's own network driver interrupts for every frame sent, cannot batch, and
//! knows no MSI-X. Here a batch costs one write to the device, and an interrupt none.

use super::{Card, MAX_FRAME};
use crate::arch::paging::{PAGE_SIZE, PHYSICAL_MAP};
use crate::hw::{self, DmaBuffer, Irq, Mmio, pci};
use crate::io::{Error, ErrorKind, Result};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::fence;
use virtio_drivers::queue::VirtQueue;
use virtio_drivers::transport::pci::{
    PciTransport, VIRTIO_PCI_CAP_COMMON_CFG, VIRTIO_PCI_CAP_NOTIFY_CFG, VIRTIO_VENDOR_ID,
};
use virtio_drivers::transport::{DeviceStatus, Transport};
use virtio_drivers::{BufferDirection, Hal, PhysAddr};

pub const VENDOR: u16 = VIRTIO_VENDOR_ID;
/// With and without the legacy interface.
pub const DEVICES: [u16; 2] = [0x1000, 0x1041];

/// `VIRTIO_NET_F_MAC` and `VIRTIO_F_VERSION_1`.
const FEATURES: u64 = 1 << 5 | 1 << 32;
const RECEIVE_QUEUE: u16 = 0;
const TRANSMIT_QUEUE: u16 = 1;

/// The capability that locates a structure, and the offsets in it.
const VENDOR_CAPABILITY: u8 = 0x09;
const STRUCTURE_BAR: u8 = 4;
const STRUCTURE_OFFSET: u8 = 8;
const DOORBELL_STRIDE: u8 = 16;
/// Offsets in the common structure.
const QUEUE_SELECT: usize = 0x16;
const QUEUE_VECTOR: usize = 0x1a;
const QUEUE_DOORBELL: usize = 0x1e;

/// Precedes each frame. Without offloads it is all zero.
const HEADER_SIZE: usize = 12;
const BUFFER_SIZE: usize = 1536;
const SLOTS: usize = 256;

const UNFIT: Error =
    Error::new(ErrorKind::Unsupported, "the virtio-net card lacks virtio 1, MSI-X or long queues");

struct Queue {
    ring: Box<VirtQueue<Memory, SLOTS>>,
    buffers: DmaBuffer,
    /// By token: which buffer the device has, and how much of it.
    lent: [(usize, usize); SLOTS],
    number: u16,
    doorbell: usize,
}

impl Queue {
    /// Gives the device `len` bytes of buffer `slot`, which it does not have already.
    fn lend(&mut self, slot: usize, len: usize) {
        // SAFETY: the buffers outlive the ring, and this one is left alone until `reclaim`.
        let token = unsafe {
            let buffer = self.buffer(slot, len).as_mut();
            match self.number {
                RECEIVE_QUEUE => self.ring.add(&[], &mut [buffer]),
                _ => self.ring.add(&[buffer], &mut []),
            }
        };
        self.lent[usize::from(token.expect("each buffer has a descriptor"))] = (slot, len);
    }

    /// A buffer that the device has finished with, and how much it wrote there.
    fn reclaim(&mut self) -> Option<(usize, usize)> {
        let token = self.ring.peek_used()?;
        let (slot, len) = self.lent[usize::from(token)];
        // SAFETY: it is the buffer that `lend` added with this token.
        let written = unsafe {
            let buffer = self.buffer(slot, len).as_mut();
            match self.number {
                RECEIVE_QUEUE => self.ring.pop_used(token, &[], &mut [buffer]),
                _ => self.ring.pop_used(token, &[buffer], &mut []),
            }
        };
        Some((slot, written.ok()? as usize))
    }

    fn buffer(&self, slot: usize, len: usize) -> NonNull<[u8]> {
        assert!(slot < SLOTS && len <= BUFFER_SIZE);
        // SAFETY: just checked.
        NonNull::slice_from_raw_parts(unsafe { self.buffers.as_ptr().add(slot * BUFFER_SIZE) }, len)
    }

    fn notify(&self, doorbells: &Mmio) {
        // The device clears its flag and then looks at the ring; we do the opposite.
        fence(SeqCst);
        if self.ring.should_notify() {
            doorbells.write(self.doorbell, self.number);
        }
    }
}

struct VirtioNet {
    /// Dropping it would reset the device.
    _transport: PciTransport,
    address: [u8; 6],
    doorbells: Mmio,
    received: Queue,
    sent: Queue,
    /// The transmit buffers that the device does not have.
    spare: Vec<usize>,
}

pub fn start(device: pci::Handle) -> Result<(Box<dyn Card>, Irq)> {
    // SAFETY: `device` owns the function, so this is its only transport. The crate also asks that
    // nothing else access the function, but it cannot set an MSI-X vector, so this module does.
    // Those accesses are volatile and never overlap a call to the transport, which holds no
    // reference to a register and rewrites `QUEUE_SELECT` before each use.
    let transport =
        unsafe { PciTransport::new::<Memory, _>(&mut pci::root(), device.device().place) };
    let mut transport = transport.or(Err(UNFIT))?;
    let (common, common_at, _) = structure(&device, VIRTIO_PCI_CAP_COMMON_CFG)?;
    let (doorbells, doorbells_at, capability) = structure(&device, VIRTIO_PCI_CAP_NOTIFY_CFG)?;
    let stride = device.device().read_config(capability + DOORBELL_STRIDE) as usize;
    negotiate(&mut transport)?;
    let irq = device.irq()?;

    common.write(common_at + QUEUE_SELECT, RECEIVE_QUEUE);
    common.write(common_at + QUEUE_VECTOR, 0_u16);
    if common.read::<u16>(common_at + QUEUE_VECTOR) != 0 {
        return Err(UNFIT);
    }
    let mut queue = |number| {
        // `FEATURES` has no indirect descriptors, event index or `VIRTIO_F_ACCESS_PLATFORM`.
        let ring = VirtQueue::new(&mut transport, number, false, false, false);
        let ring = Box::new(ring.or(Err(UNFIT))?);
        common.write(common_at + QUEUE_SELECT, number);
        let doorbell = usize::from(common.read::<u16>(common_at + QUEUE_DOORBELL));
        let (buffers, doorbell) =
            (DmaBuffer::new(SLOTS * BUFFER_SIZE)?, doorbells_at + doorbell * stride);
        Ok(Queue { ring, buffers, lent: [(0, 0); _], number, doorbell })
    };
    let (mut received, mut sent) = (queue(RECEIVE_QUEUE)?, queue(TRANSMIT_QUEUE)?);
    let mut address = [0; 6];
    for (offset, byte) in address.iter_mut().enumerate() {
        *byte = transport.read_config_space(offset).or(Err(UNFIT))?;
    }

    sent.ring.set_dev_notify(false);
    (0..SLOTS).for_each(|slot| received.lend(slot, BUFFER_SIZE));
    transport.finish_init();
    received.notify(&doorbells);
    let spare = (0..SLOTS).collect();
    let card = VirtioNet { _transport: transport, address, doorbells, received, sent, spare };
    Ok((Box::new(card), irq))
}

fn negotiate(transport: &mut PciTransport) -> Result<()> {
    let found = DeviceStatus::ACKNOWLEDGE | DeviceStatus::DRIVER;
    transport.set_status(DeviceStatus::empty());
    transport.set_status(found);
    let offered = transport.read_device_features();
    transport.write_driver_features(offered & FEATURES);
    transport.set_status(found | DeviceStatus::FEATURES_OK);
    let is_agreed = transport.get_status().contains(DeviceStatus::FEATURES_OK);
    (is_agreed && offered & FEATURES == FEATURES).then_some(()).ok_or(UNFIT)
}

/// The registers that hold a structure, its offset in them, and its capability.
fn structure(device: &pci::Handle, kind: u8) -> Result<(Mmio, usize, u8)> {
    let config = |offset| device.device().read_config(offset);
    let mut capabilities = device.device().capabilities(VENDOR_CAPABILITY);
    let capability = capabilities.find(|&at| config(at).to_le_bytes()[3] == kind).ok_or(UNFIT)?;
    let registers = device.map_bar(config(capability + STRUCTURE_BAR) as u8)?;
    Ok((registers, config(capability + STRUCTURE_OFFSET) as usize, capability))
}

impl VirtioNet {
    /// Interrupts are wanted only while there is nothing to take.
    fn arrival(&mut self) -> Option<(usize, usize)> {
        let arrival = self.received.reclaim().or_else(|| {
            self.received.ring.set_dev_notify(true);
            // Its fence also keeps the second look after the request.
            self.received.notify(&self.doorbells);
            self.received.reclaim()
        })?;
        self.mute();
        Some(arrival)
    }
}

impl Card for VirtioNet {
    fn address(&self) -> [u8; 6] {
        self.address
    }

    fn receive(&mut self, frame: &mut [u8; MAX_FRAME]) -> Option<usize> {
        let (slot, written) = self.arrival()?;
        let len = written.saturating_sub(HEADER_SIZE).min(MAX_FRAME);
        self.received.buffers.read_bytes(slot * BUFFER_SIZE + HEADER_SIZE, &mut frame[..len]);
        self.received.lend(slot, BUFFER_SIZE);
        Some(len)
    }

    fn transmit(&mut self, frame: &[u8]) -> bool {
        let finished = self.sent.reclaim().map(|(slot, _)| slot);
        let Some(slot) = finished.or_else(|| self.spare.pop()) else { return false };
        self.sent.buffers.write_bytes(slot * BUFFER_SIZE + HEADER_SIZE, frame);
        self.sent.lend(slot, HEADER_SIZE + frame.len());
        true
    }

    fn flush(&mut self) {
        self.sent.notify(&self.doorbells);
    }

    fn mute(&mut self) {
        self.received.ring.set_dev_notify(false);
    }
}

/// What `virtio-drivers` needs of a kernel.
struct Memory;

// SAFETY: a `DmaBuffer` is zeroed, aligned and contiguous, and these are never freed.
// Every buffer that is shared lies in one, and so in the physical map.
unsafe impl Hal for Memory {
    fn dma_alloc(pages: usize, _: BufferDirection, _: bool) -> (PhysAddr, NonNull<u8>) {
        // Address zero reports failure.
        let buffer = DmaBuffer::new(pages * PAGE_SIZE).map(ManuallyDrop::new);
        buffer.map_or((0, NonNull::dangling()), |it| (it.physical_address(), it.as_ptr()))
    }

    unsafe fn dma_dealloc(_: PhysAddr, _: NonNull<u8>, _: usize, _: bool) -> i32 {
        // Only a failed start comes here, and the device may still know the address.
        0
    }

    unsafe fn mmio_phys_to_virt(physical: PhysAddr, size: usize) -> NonNull<u8> {
        // SAFETY: the transport asks only for registers of the card that was opened.
        unsafe { hw::map_mmio(physical, size) }.as_ptr()
    }

    unsafe fn share(buffer: NonNull<[u8]>, _: BufferDirection, _: bool) -> PhysAddr {
        (buffer.addr().get() - PHYSICAL_MAP) as PhysAddr
    }

    unsafe fn unshare(_: PhysAddr, _: NonNull<[u8]>, _: BufferDirection, _: bool) {}
}
