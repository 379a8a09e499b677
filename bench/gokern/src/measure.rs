//! What the workloads share.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

/// Nanoseconds for each of `operations`.
pub fn per_operation(operations: u64, work: impl FnOnce()) -> f64 {
    nanos(time(work)) / operations as f64
}

pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn nanos(duration: Duration) -> f64 {
    duration.as_nanos() as f64
}

pub fn micros(duration: Duration) -> f64 {
    nanos(duration) / 1000.0
}

/// Sends `0..count` from a new goroutine.
pub fn produce(sender: Sender<u64>, count: u64) {
    go(move || (0..count).for_each(|value| sender.send(value).unwrap()));
}

/// Runs `work` on `count` goroutines, and adds up their results.
pub fn sum_of_workers(count: u64, work: impl Fn() -> u64 + Sync) -> u64 {
    scope(|scope| {
        let workers: Vec<_> = (0..count).map(|_| scope.go(&work)).collect();
        workers.into_iter().map(|worker| worker.join()).sum()
    })
}

/// Calls `measure` while `count` goroutines repeat `step`. With an empty step, they
/// spin without a call.
pub fn beside<T>(count: usize, step: impl Fn() + Sync, measure: impl FnOnce() -> T) -> T {
    let (stop, started) = (AtomicBool::new(false), sync::WaitGroup::new());
    started.add(count);
    scope(|scope| {
        for _ in 0..count {
            scope.go(|| {
                started.done();
                while !stop.load(Relaxed) {
                    step();
                }
            });
        }
        started.wait();
        let result = measure();
        stop.store(true, Relaxed);
        result
    })
}
