//! Network cards: what the stack needs of one, and the drivers.

mod e1000;
mod virtio;

use crate::hw::{Irq, pci};
use crate::io::{Error, ErrorKind, Result};
use alloc::boxed::Box;

/// The longest Ethernet frame, without its checksum.
pub const MAX_FRAME: usize = 1514;

/// An Ethernet card, for [`attach`](super::attach). Its methods are called under the
/// network's lock, so they neither wait nor use `net`.
pub trait Card: Send + 'static {
    /// Its Ethernet address.
    fn address(&self) -> [u8; 6];

    /// Takes the oldest frame that has arrived, and returns its length. After `None`,
    /// the next arrival must fire the card's interrupt.
    fn receive(&mut self, frame: &mut [u8; MAX_FRAME]) -> Option<usize>;

    /// Queues a frame. Returns false if there is no room, and it will be offered again.
    fn transmit(&mut self, frame: &[u8]) -> bool;

    /// Ends a batch of calls to [`Self::transmit`].
    fn flush(&mut self) {}

    /// A hint that no interrupt is needed until [`Self::receive`] has next returned `None`.
    fn mute(&mut self) {}
}

type Driver = fn(pci::Handle) -> Result<(Box<dyn Card>, Irq)>;

/// Starts the first card that has a driver. The caller does so once.
pub fn start_first() -> Result<(Box<dyn Card>, Irq)> {
    const NO_CARD: Error = Error::new(
        ErrorKind::NetworkDown,
        "no network card: gokern drives virtio-net, e1000 and e1000e, and `gokern run` \
         attaches one with --forward, --outbound or --card",
    );
    let driver = |device: &pci::Device| match (device.vendor_id, device.device_id) {
        (virtio::VENDOR, id) if virtio::DEVICES.contains(&id) => Some(virtio::start as Driver),
        (e1000::VENDOR, id) if e1000::DEVICES.contains(&id) => Some(e1000::start as Driver),
        _ => None,
    };
    let (start, device) =
        pci::devices().find_map(|device| Some((driver(&device)?, device))).ok_or(NO_CARD)?;
    // SAFETY: `open` reserves this card for `net`. Each driver gives it only buffers of its
    // own, and only once nothing more can fail; a started card is never dropped.
    start(unsafe { device.open() })
}
