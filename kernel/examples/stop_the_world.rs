//! A collection needs every goroutine to stop. With `GODEBUG=asyncpreemptoff=1`
//! one call-free loop hangs it, though the other P is free.

#![no_std]

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use gokern::prelude::*;

pub(crate) fn main() {
    if runtime::num_cpu() < 2 {
        return println!("skipped: this needs two cores");
    }
    runtime::set_gomaxprocs(2);
    let spinning = Arc::new(AtomicBool::new(false));
    let flag = spinning.clone();
    let spinner = go(move || {
        flag.store(true, Relaxed);
        while flag.load(Relaxed) {}
    });
    while !spinning.load(Relaxed) {
        yield_now();
    }

    print!("main calls runtime::gc()... ");
    let start = Instant::now();
    runtime::gc();
    println!("collected after {} us", start.elapsed().as_micros());
    spinning.store(false, Relaxed);
    spinner.join();
}
