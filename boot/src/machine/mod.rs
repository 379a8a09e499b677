//! The emulated machine: its disk, its QEMU, and what it says on the serial port.
//!
//! A [`Session`] is one boot, and ties the rest together.

mod deadline;
mod debugger;
pub mod disk;
mod environment;
mod firmware;
pub mod font;
mod host;
mod monitor;
mod network;
mod options;
mod process;
mod qemu;
mod recording;
mod relay;
mod serial;
mod session;
mod signals;

pub use environment::Environment;
pub use options::Options;
pub use session::{Progress, Session};
pub use signals::die_of;
