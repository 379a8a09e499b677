//! Real work can be call-free too. Preemption keeps the sleeper on time and leaves
//! the results unchanged; with `GODEBUG=asyncpreemptoff=1` the sleeper waits.

#![no_std]

mod common;

use gokern::prelude::*;

const NAP: Duration = Duration::from_millis(12);
const PRIME: u64 = 999_999_999_999_989;

/// Fletcher's second sum, which depends on every word and on their order.
fn checksum(words: &[u64]) -> u64 {
    let add = |(sum, total): (u64, u64), &word| (sum + word, total.wrapping_add(sum + word));
    words.iter().fold((0, 0), add).1
}

fn is_prime(odd: u64) -> bool {
    (3..)
        .step_by(2)
        .take_while(|divisor| divisor * divisor <= odd)
        .all(|divisor| !odd.is_multiple_of(divisor))
}

pub(crate) fn main() {
    let mebibytes = (runtime::memory().free >> 21).min(256);
    let words: Vec<u64> = (0..mebibytes as u64 * (1 << 17)).collect();
    let n = words.len() as u128;
    print!("checksum of {mebibytes} MiB: ");
    let sum = common::sleep_beside(NAP, move |_| checksum(&words));
    assert_eq!(sum, ((n - 1) * n * (n + 1) / 6) as u64);

    print!("    then trial division: ");
    assert!(common::sleep_beside(NAP, |_| is_prime(black_box(PRIME))));
}
