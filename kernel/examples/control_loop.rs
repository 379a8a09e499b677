//! A 1 kHz control loop beside heavy computation on every P. Being urgent, it takes
//! a P as each deadline comes; pass `ordinary` to see it wait its turn instead.

#![no_std]

use gokern::Builder;
use gokern::prelude::*;

const PERIOD: Duration = Duration::from_millis(1);
const TICKS: u32 = 1000;

fn control() -> Vec<Duration> {
    let start = Instant::now();
    let lateness = |tick| {
        let deadline = start + PERIOD * tick;
        time::sleep_until(deadline);
        deadline.elapsed()
    };
    (1..=TICKS).map(lateness).collect()
}

fn main() {
    for _ in 0..2 * runtime::num_cpu() {
        go(|| (0..u64::MAX).fold(0.0, |sum, n| black_box(sum + 1.0 / (n as f64 + 1.0))));
    }
    let builder = Builder::new().name("control").pin(0);
    let is_ordinary = env::args().any(|arg| arg == "ordinary");
    let lateness = if is_ordinary { builder } else { builder.urgent() }.go(control).join();

    let limits = [0, 2, 5, 10, 20, 50, 100, 1000, 10_000, 1_000_000];
    for [low, high] in limits.array_windows() {
        let count =
            lateness.iter().filter(|late| (*low..*high).contains(&late.as_micros())).count();
        println!(
            "{low:>6} us and up {count:>5} {}",
            "#".repeat((count * 50).div_ceil(TICKS as usize))
        );
    }
    println!("worst: {} us late", lateness.iter().max().unwrap().as_micros());
}
