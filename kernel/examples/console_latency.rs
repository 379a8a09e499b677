//! How late a sleeper wakes beside a goroutine that prints without pause.
//!
//! Run it with `--icount --smp 1 --env GODEBUG=preemptus=20`, and `--display` to draw.

#![no_std]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use gokern::prelude::*;

static LINES: AtomicU32 = AtomicU32::new(0);

fn main() {
    go(|| {
        loop {
            let line = LINES.fetch_add(1, Relaxed);
            println!("{}", format!("{line:5} the quick brown fox ").repeat(3));
        }
    });
    let lateness = |nanos| {
        let (start, nap) = (Instant::now(), Duration::from_nanos(nanos));
        sleep(nap);
        start.elapsed() - nap
    };
    let start = Instant::now();
    // Naps of all lengths end at all points of a line.
    let worst = (50_000..150_000).step_by(100).map(lateness).max().unwrap_or_default();
    let each = start.elapsed() / LINES.load(Relaxed);
    eprintln!("a line takes {} ns; woke at worst {} ns late", each.as_nanos(), worst.as_nanos());
}
