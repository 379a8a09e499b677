//! Adding a print to a stuck loop makes the hang go away, since printing calls
//! functions that have prologue checks.

#![no_std]

mod common;

use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

pub(crate) fn main() {
    common::sleep_beside(Duration::from_millis(50), |done| {
        for turn in (1_u64..).take_while(|_| !done.load(Relaxed)) {
            if turn.is_multiple_of(1 << 22) {
                print!(".");
            }
        }
    });
}
