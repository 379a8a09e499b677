//! What the `gokern` command and the kernel agree on, written once.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod bundle;
pub mod font;
pub mod prologue;
pub mod recording;
pub mod ring;
pub mod safe_points;
pub mod serial;
pub mod settings;
pub mod symbols;
pub mod test_events;

/// Where `linker.ld` puts a program. Tables hold 32-bit offsets from here.
pub const IMAGE_BASE: u64 = 0xffff_ffff_8000_0000;

/// The most cores that the kernel uses.
pub const MAX_CORES: usize = 64;

/// The offset of `address` from [`IMAGE_BASE`], if it can lie in the program.
pub fn image_offset(address: u64) -> Option<u32> {
    address.checked_sub(IMAGE_BASE)?.try_into().ok()
}

/// The exit statuses that are not the program's own choice.
pub mod status {
    /// Panic, deadlock, stack overflow, out of memory or CPU fault.
    pub const CRASHED: u8 = 2;
    /// `--timeout` ran out.
    pub const TIMED_OUT: u8 = 124;
    /// The program did not get to run, or the machine died without a verdict.
    pub const NO_VERDICT: u8 = 125;
}
