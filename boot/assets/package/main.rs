#![no_std]
use gokern::prelude::*;

/// Squares each number on a goroutine of its own.
fn sum_of_squares(last: u64) -> u64 {
    let workers: Vec<_> = (1..=last).map(|n| go(move || n * n)).collect();
    workers.into_iter().map(|worker| worker.join()).sum()
}

fn main() {
    println!("Hello from {} cores!", runtime::num_cpu());
    println!("The first ten squares add up to {}.", sum_of_squares(10));
}

#[test]
fn squares_add_up() {
    assert_eq!(sum_of_squares(3), 14);
}
