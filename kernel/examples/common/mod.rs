//! The experiment that most examples share: main sleeps while another goroutine
//! holds the only P.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use gokern::prelude::*;

/// Runs `busy` on one P, which should end once its flag is set, and sleeps for `nap`.
pub fn sleep_beside<T: Send + 'static>(
    nap: Duration,
    busy: impl FnOnce(&AtomicBool) -> T + Send + 'static,
) -> T {
    runtime::set_gomaxprocs(1);
    let done = Arc::new(AtomicBool::new(false));
    let flag = done.clone();
    print!("main sleeps {nap:?}... ");

    // The other goroutine inherits main's slice, so make that a new one.
    yield_now();
    let busy = go(move || busy(&flag));
    let (before, start) = (runtime::stats(), Instant::now());
    sleep(nap);
    let (late, stats) = (start.elapsed() - nap, runtime::stats() - before);

    let cause = match (stats.async_preemptions, stats.prologue_preemptions) {
        _ if busy.is_finished() => "once the other had finished",
        (1.., _) => "by an IPI",
        (0, 1..) => "by a prologue check",
        (0, 0) => "as a lock was released",
    };
    let refusals = match stats.refused_unsafe_point {
        0 => String::new(),
        count => format!(" ({count} refused in an unsafe range)"),
    };
    done.store(true, Relaxed);
    let result = busy.join();
    println!("woke {} us late, {cause}{refusals}", late.as_micros());
    result
}
