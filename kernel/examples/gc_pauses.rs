//! How long the world stops for a collection, and for a search for leaked goroutines. Under
//! `--icount --smp 1`, a nanosecond is an instruction. It needs `--mem 2G`.

#![no_std]

use gokern::gc::{Gc, debug};
use gokern::prelude::*;

fn main() {
    measure_pause("next to nothing", || Gc::new(0));
    measure_pause("1,000,000 objects", || Gc::from_fn(1_000_000, Gc::new));
    measure_pause("100,000 roots", || Vec::from_iter((0..100_000).map(Gc::new)));
    measure_pause("a Vec of 200 MiB", || vec![1_u8; 200 << 20]);

    // Without a leak, the search could end as soon as it had reached every goroutine.
    go(|| select! {});
    const HEAP_SIZE: usize = 25_000_000;
    measure_leak_search("25 MB in one Vec", || vec![1_u8; HEAP_SIZE]);
    measure_leak_search("25 MB in 256-byte strings", || vec!["x".repeat(232); HEAP_SIZE / 256]);
    measure_leak_search("25 MB in 64-byte boxes", || vec![Box::new([1_u8; 64]); HEAP_SIZE / 72]);

    measure_pause("100,000 parked goroutines", || {
        let (tx, rx) = chan::<()>(0);
        for rx in vec![rx; 100_000] {
            go(move || rx.recv());
            yield_now();
        }
        tx
    });
}

fn measure_pause<T>(description: &str, create: impl FnOnce() -> T) {
    debug::take_worst_pause();
    let live = black_box(create());
    runtime::gc();
    println!("pause beside {description:32} {:>9} ns", debug::take_worst_pause().as_nanos());
    drop(black_box(live));
}

fn measure_leak_search<T>(description: &str, create: impl FnOnce() -> T) {
    let live = black_box(create());
    yield_now();
    let start = Instant::now();
    assert_eq!(runtime::leaked_goroutines().len(), 1);
    println!("leak search beside {description:26} {:>9} ns", start.elapsed().as_nanos());
    drop(black_box(live));
}
