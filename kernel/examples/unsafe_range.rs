//! An IPI that lands in an unsafe range is refused. Sysmon sends more until one
//! finds a safe point.

#![no_std]

mod common;

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;
use gokern::unsafe_range;

pub(crate) fn main() {
    common::sleep_beside(Duration::from_millis(50), |done| {
        while !done.load(Relaxed) {
            // SAFETY: both loops only count a register down.
            unsafe {
                asm!(unsafe_range!("2: dec {0:e}", "jnz 2b"), inout(reg) 970 => _);
                asm!("2: dec {0:e}", "jnz 2b", inout(reg) 30 => _);
            }
        }
    });
}
