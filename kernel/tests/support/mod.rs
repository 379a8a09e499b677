//! What the kernel's tests share.

#![allow(dead_code, reason = "each test program uses a part")]

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use gokern::JoinHandle;
use gokern::prelude::*;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn us(micros: u64) -> Duration {
    Duration::from_micros(micros)
}

/// Computes for `duration`, without blocking.
pub fn work_for(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {}
}

/// Sleeps in short steps until `condition` holds.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        sleep(us(200));
    }
}

/// Starts `work`, and returns once it has blocked or finished. It needs one P.
pub fn start<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    assert_eq!(runtime::gomaxprocs(), 1);
    let handle = go(work);
    // Under a short threshold it may be preempted on the way, and need more turns.
    loop {
        let before = runtime::stats();
        yield_now();
        let during = runtime::stats() - before;
        if during.async_preemptions + during.prologue_preemptions + during.deferred_preemptions == 0
        {
            return handle;
        }
    }
}

/// An allocation frees them before it fails.
pub fn free_idle_stacks() {
    assert!(black_box(&mut Vec::<u8>::new()).try_reserve(runtime::memory().total).is_err());
}

/// Runs `work` in `count` goroutines, each given its number, and collects the results.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    scope(|s| {
        let handles: Vec<_> = (0..count).map(|number| s.go(move || work(number))).collect();
        handles.into_iter().map(|handle| handle.join()).collect()
    })
}

/// Call-free loops that count, until they are dropped.
pub struct Spinners {
    shared: Arc<Spinning>,
    handles: Vec<JoinHandle<()>>,
}

struct Spinning {
    is_over: AtomicBool,
    counts: Vec<AtomicU64>,
}

impl Spinners {
    pub fn new(count: usize) -> Self {
        let counts = (0..count).map(|_| AtomicU64::new(0)).collect();
        let shared = Arc::new(Spinning { is_over: AtomicBool::new(false), counts });
        let spawn = |number: usize| {
            let shared = shared.clone();
            go(move || {
                while !shared.is_over.load(SeqCst) {
                    shared.counts[number].fetch_add(1, SeqCst);
                }
            })
        };
        Self { handles: (0..count).map(spawn).collect(), shared }
    }

    pub fn counts(&self) -> Vec<u64> {
        self.shared.counts.iter().map(|count| count.load(SeqCst)).collect()
    }

    /// Returns once every one has moved.
    pub fn wait_for_progress(&self) {
        let before = self.counts();
        wait_until(|| self.counts().iter().zip(&before).all(|(now, before)| now > before));
    }
}

impl Drop for Spinners {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
        self.handles.drain(..).for_each(JoinHandle::join);
    }
}

/// Hands out values, and checks that each is dropped exactly once.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Totals>);

#[derive(Default)]
struct Totals {
    issued: AtomicUsize,
    dropped: AtomicUsize,
}

pub struct Tracked {
    pub number: usize,
    ledger: Ledger,
    is_dropped: bool,
}

impl Ledger {
    pub fn issue(&self, number: usize) -> Tracked {
        self.0.issued.fetch_add(1, SeqCst);
        Tracked { number, ledger: self.clone(), is_dropped: false }
    }

    pub fn outstanding(&self) -> usize {
        let dropped = self.0.dropped.load(SeqCst);
        self.0.issued.load(SeqCst).checked_sub(dropped).expect("a value was dropped twice")
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        assert!(
            !core::mem::replace(black_box(&mut self.is_dropped), true),
            "a value was dropped twice"
        );
        self.ledger.0.dropped.fetch_add(1, SeqCst);
    }
}

/// Requires that repeating `work` leaves the heap as it was, give or take caches.
#[track_caller]
pub fn assert_no_leak(mut work: impl FnMut()) {
    let mut settle = |rounds| {
        (0..rounds).for_each(|_| work());
        wait_until(|| runtime::num_goroutine() <= 2);
        runtime::debug::live_blocks().count
    };
    let (before, after) = (settle(10), settle(500));
    assert!(after < before + 50, "{before} live blocks became {after}");
}

/// Takes all memory but about `mebibytes`.
pub fn hoard(mebibytes: usize) -> Vec<Vec<u8>> {
    let take = || (runtime::memory().free > mebibytes << 20).then(|| Vec::with_capacity(1 << 20));
    black_box(core::iter::from_fn(take).collect())
}
