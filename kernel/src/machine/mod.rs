//! The machine around the processor: firmware tables, clocks, the console, input,
//! and starting and stopping cores.

pub mod backtrace;
mod calibration;
pub mod clock;
pub mod console;
pub mod crash_hooks;
pub mod entropy;
pub mod firmware;
pub mod handler_lock;
pub mod input;
pub mod interrupts;
pub mod program;
pub mod recorder;
mod reset;
pub mod rtc;
pub mod serial;
pub mod shutdown;
mod skew;
pub mod smp;
pub mod text;
