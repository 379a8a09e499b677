//! What a program needs to drive a device: PCI, registers, DMA and interrupts.
//!
//! A device can write to any memory, and nothing checks what a driver tells it. So
//! taking charge of one, by [`pci::Device::open`] or [`map_mmio`], is `unsafe`, and
//! the promise made there covers all that the driver does afterwards. The rest is safe.
//!
//! ```
//! # use gokern::{hw, prelude::*};
//! for device in hw::pci::devices() {
//!     println!("{device}");
//! }
//! ```

mod dma;
mod irq;
mod mmio;
pub mod pci;

pub use dma::DmaBuffer;
pub use irq::Irq;
pub use mmio::{Mmio, Word, map_mmio};

pub(crate) use irq::{Reminder, on_interrupt};
