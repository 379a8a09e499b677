//! A function that calls another checks the stack guard in its prologue. Sysmon
//! poisons the guard, so this wakes with `GODEBUG=asyncpreemptoff=1` too.

#![no_std]

mod common;

use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

#[inline(never)]
fn leaf(n: u64) -> u64 {
    n.wrapping_mul(31) ^ 1
}

#[inline(never)]
fn helper(n: u64) -> u64 {
    leaf(n) / 2
}

pub(crate) fn main() {
    common::sleep_beside(Duration::from_millis(50), |done| {
        let mut n = black_box(1);
        while !done.load(Relaxed) {
            n = helper(n);
        }
        n
    });
}
