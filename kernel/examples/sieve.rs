//! The concurrent prime sieve: a goroutine for each prime filters out its multiples.

#![no_std]

use gokern::prelude::*;

/// Passes on what `prime` does not divide, until nobody listens.
fn filter(input: Receiver<u32>, prime: u32) -> Receiver<u32> {
    let (tx, output) = chan(0);
    go(move || input.iter().filter(|n| n % prime != 0).try_for_each(|n| tx.send(n)));
    output
}

fn main() {
    let (tx, mut candidates) = chan(0);
    go(move || (2..).try_for_each(|n| tx.send(n)));

    for rank in 1..=100 {
        let prime = candidates.recv().unwrap();
        print!("{prime:4}{}", if rank % 20 == 0 { "\n" } else { "" });
        candidates = filter(candidates, prime);
    }
}
