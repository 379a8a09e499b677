//! What a blocked goroutine costs.

use bench_catalog::FITTED;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

/// Bytes for each. Run it first: memory that earlier work left in caches is not counted.
pub fn parked(count: u64) -> f64 {
    static STARTED: AtomicU64 = AtomicU64::new(0);
    static WOKEN: AtomicU64 = AtomicU64::new(0);
    let ((gate, waiting), finished) = (chan::<()>(0), sync::WaitGroup::new());
    let free = runtime::memory().free;
    for _ in 0..count {
        let waiting = waiting.clone();
        finished.go(move || {
            STARTED.fetch_add(1, Relaxed);
            assert!(waiting.recv().is_err());
            WOKEN.fetch_add(1, Relaxed);
        });
    }
    while STARTED.load(Relaxed) < count {
        sleep(Duration::from_millis(1));
    }
    let used = free.saturating_sub(runtime::memory().free);
    assert_eq!(WOKEN.load(Relaxed), 0);
    gate.close();
    finished.wait();
    assert_eq!((STARTED.swap(0, Relaxed), WOKEN.swap(0, Relaxed)), (count, count));
    println!("{FITTED} {count}");
    used as f64 / count as f64
}
