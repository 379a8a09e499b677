//! A call is not enough: as in Go, a small function that calls nothing gets no
//! prologue check. See for yourself with `gokern inspect leaf_call --function leaf`.

#![no_std]

mod common;

use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

#[inline(never)]
fn leaf(n: u64) -> u64 {
    n.wrapping_mul(31) ^ 1
}

pub(crate) fn main() {
    common::sleep_beside(Duration::from_millis(50), |done| {
        let mut n = black_box(1);
        while !done.load(Relaxed) {
            n = leaf(n) / 2;
        }
        n
    });
}
