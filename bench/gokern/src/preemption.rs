//! What preemption costs and buys. Run these with `--icount --smp 1`, where a
//! nanosecond is an instruction, and `cost` and `loss` with `GODEBUG=preemptus=100`.

use crate::measure::{beside, micros, nanos, sum_of_workers, time};
use bench_catalog::Samples;
use core::ops::Range;
use gokern::Builder;
use gokern::prelude::*;

/// How late each turn of a 1 kHz loop is, in microseconds.
pub fn urgent_loop(turns: u64) -> Vec<f64> {
    let control = move || {
        let start = Instant::now();
        let late = |turn| {
            let deadline = start + Duration::from_millis(turn);
            time::sleep_until(deadline);
            Instant::now().checked_duration_since(deadline).expect("a sleep ended early")
        };
        (1..=turns).map(late).map(micros).collect()
    };
    let allocate = || drop(black_box([16, 300, 5_000, 100_000].map(|len| vec![1_u8; len])));
    let print = || eprintln!("noise at {:?}", Instant::now());
    let run = || Builder::new().urgent().go(control).join();
    beside(1, || {}, || beside(1, allocate, || beside(1, print, run)))
}

/// Instructions for one asynchronous preemption: the visit in which sysmon asks, and
/// everything from its next visit until the other spinner runs.
pub fn cost(steps: u64) -> f64 {
    let before = runtime::stats();
    let watch = || go(move || interruptions(steps / 20));
    let [first, second] = [watch(), watch()].map(gokern::JoinHandle::join);
    assert!((runtime::stats() - before).async_preemptions > 0, "set GODEBUG=preemptus=100");

    let is_switch = |gap: &Range<Instant>| gap.end - gap.start > Duration::from_micros(10);
    let cost = |[asked, stopped]: &[Range<Instant>; 2]| {
        let other = second.get(second.partition_point(|gap| gap.end < stopped.start))?;
        (is_switch(stopped) && other.end < stopped.end)
            .then(|| nanos((asked.end - asked.start) + (other.end - stopped.start)))
    };
    first.array_windows().filter_map(cost).collect::<Samples>().median()
}

/// Reads the clock `steps` times, and returns the gaps in which something else ran,
/// less the turn of the loop that each includes.
fn interruptions(steps: u64) -> Vec<Range<Instant>> {
    let (mut gaps, mut last, mut turn) =
        (Vec::with_capacity(steps as usize / 100), Instant::now(), Duration::MAX);
    for _ in 0..steps {
        let now = Instant::now();
        if now > last + Duration::from_nanos(120) && gaps.len() < gaps.capacity() {
            gaps.push(last..now);
        }
        turn = turn.min(now - last);
        last = now;
    }
    gaps.into_iter().map(|gap| gap.start + turn..gap.end).collect()
}

/// The share of two spinners' time that is not spent spinning, in percent.
pub fn loss(steps: u64) -> f64 {
    let spinners = Spinners::run(steps);
    100.0 * spinners.lost / spinners.elapsed
}

struct Spinners {
    elapsed: f64,
    lost: f64,
}

impl Spinners {
    fn run(steps: u64) -> Self {
        // The quickest of many short spins met no interrupt, and the difference
        // between two lengths leaves out the clock's own cost.
        let quickest = |steps| (0..100).map(|_| time(|| _ = spin(steps))).min().unwrap();
        let step = nanos(quickest(10_000).saturating_sub(quickest(2_000))) / 8_000.0;

        let before = runtime::stats();
        let elapsed = nanos(time(|| assert_eq!(sum_of_workers(2, || spin(steps)), 2 * steps)));
        let preemptions = (runtime::stats() - before).async_preemptions;
        assert!(preemptions > 0, "nothing was preempted; set GODEBUG=preemptus=100");
        Self { elapsed, lost: elapsed - step * 2.0 * steps as f64 }
    }
}

#[inline(never)]
fn spin(steps: u64) -> u64 {
    (0..steps).fold(0, |count, _| black_box(count + 1))
}

/// How much longer recursive Fibonacci takes with prologue checks, in percent.
pub fn prologue(calls: u64) -> f64 {
    macro_rules! fibonacci {
        ($(#[$placement:meta])? $name:ident) => {
            $(#[$placement])?
            #[inline(never)]
            fn $name(n: u64) -> u64 {
                if n < 2 { n } else { $name(n - 1) + $name(n - 2) }
            }
        };
    }
    fibonacci!(checked);
    fibonacci!(
        #[unsafe(link_section = ".text.nopreempt")]
        unchecked
    );

    // The checked one goes first, and so grows the stack for both.
    let [checked, unchecked] = [checked, unchecked].map(|fibonacci| {
        nanos(time(|| (0..calls).for_each(|_| assert_eq!(fibonacci(black_box(20)), 6765))))
    });
    100.0 * (checked / unchecked - 1.0)
}
