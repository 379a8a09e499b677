//! The computations that the two Rust guests have in common.

use alloc::vec;
use alloc::vec::Vec;
use core::hint::black_box;
use core::time::Duration;

/// The sum of `0..count`.
pub fn sum_below(count: u64) -> u64 {
    count * (count - 1) / 2
}

/// Scatters deadlines over a millisecond.
pub fn sleeper_offset(index: u64) -> Duration {
    Duration::from_micros(index * 7919 % 1000)
}

/// One of 64 blocks, of 16 to 2,111 bytes. Its first byte is 1.
pub fn block(index: usize) -> Vec<u8> {
    let mut block = vec![0; (16 << (index % 8)) + index];
    block[0] = 1;
    block
}

/// A chain of arithmetic that no compiler can shorten.
pub fn scramble(steps: u64) -> u64 {
    let step = |state: u64, _| (state ^ state >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (0..steps).fold(black_box(1), step) >> 32
}
