//! `nested_call` with one word changed. Inlining the helper removes its prologue,
//! and the check with it: `gokern inspect inlined_call --function helper`.

#![no_std]

mod common;

use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

#[inline(never)]
fn leaf(n: u64) -> u64 {
    n.wrapping_mul(31) ^ 1
}

#[inline(always)]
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
