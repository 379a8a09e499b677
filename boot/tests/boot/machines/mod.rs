//! The file that `gokern image` writes, booted as a PC would, and the devices that a
//! program meets there. `--include-ignored` adds the whole range of machines.

mod bochs;
#[path = "../../../src/machine/firmware.rs"]
mod firmware;
mod pc;
mod screen;
mod stick;

mod console;
mod crash_hooks;
mod hardware;
mod input;
mod live;
mod writing;
