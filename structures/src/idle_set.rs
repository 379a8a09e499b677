//! Which cores sleep and how many search for work, so that no wake-up is lost.
//!
//! Invariant: while work waits and a core sleeps, some core is searching or about
//! to be woken as a searcher.
//!
//! It rests on two fences. A publisher makes work visible, fences, and looks for
//! searchers. A searcher stops counting as one, fences, and looks for work.
//! Whichever fence comes second sees what preceded the other.

use crate::atomic::Ordering::{Relaxed, SeqCst};
use crate::atomic::{AtomicU32, AtomicU64, fence};

/// The idle cores, numbered below 64.
#[derive(Default)]
pub struct IdleSet {
    /// Whoever clears a core's bit counts that core as searching.
    sleeping: AtomicU64,
    searching: AtomicU32,
}

impl IdleSet {
    /// No core sleeps or searches.
    #[cfg(not(test))]
    pub const fn new() -> Self {
        Self { sleeping: AtomicU64::new(0), searching: AtomicU32::new(0) }
    }

    /// Call after making work visible. Returns a core that the caller must wake.
    #[must_use]
    #[inline]
    pub fn work_published(&self) -> Option<usize> {
        fence(SeqCst);
        if self.needs_searcher() { self.claim_sleeper() } else { None }
    }

    #[inline]
    fn needs_searcher(&self) -> bool {
        self.searching.load(Relaxed) == 0 && self.sleeping.load(Relaxed) != 0
    }

    #[cold]
    fn claim_sleeper(&self) -> Option<usize> {
        while self.searching.compare_exchange(0, 1, SeqCst, Relaxed).is_ok() {
            let without_lowest = |set: u64| set.checked_sub(1).map(|below| set & below);
            if let Ok(set) = self.sleeping.try_update(SeqCst, SeqCst, without_lowest) {
                return Some(set.trailing_zeros() as usize);
            }
            // Publishers who saw our count left the waking to us, so look again.
            self.searching.fetch_sub(1, SeqCst);
            fence(SeqCst);
            if !self.needs_searcher() {
                break;
            }
        }
        None
    }

    /// Counts the caller as searching.
    pub fn begin_search(&self) {
        self.searching.fetch_add(1, SeqCst);
    }

    /// Ends the caller's search without sleeping. Publishers may have relied on
    /// it, so if work remains this returns a core that the caller must wake.
    #[must_use]
    pub fn end_search(&self, work_waits: impl FnOnce() -> bool) -> Option<usize> {
        self.searching.fetch_sub(1, SeqCst);
        fence(SeqCst);
        if work_waits() { self.work_published() } else { None }
    }

    /// Takes `core` from searching to sleeping and back. `halt` must return once
    /// [`Self::is_sleeping`] is false and the core was woken; it may return sooner.
    pub fn sleep(&self, core: usize, work_waits: impl FnOnce() -> bool, halt: impl FnOnce()) {
        let bit = 1 << core;
        self.sleeping.fetch_or(bit, SeqCst);
        self.searching.fetch_sub(1, SeqCst);
        fence(SeqCst);
        if !work_waits() {
            halt();
        }
        if self.sleeping.fetch_and(!bit, SeqCst) & bit != 0 {
            self.begin_search();
        }
    }

    /// Whether nobody has claimed `core` since it went to sleep.
    pub fn is_sleeping(&self, core: usize) -> bool {
        self.sleeping.load(SeqCst) & 1 << core != 0
    }

    /// How many cores were searching a moment ago.
    pub fn searchers(&self) -> u32 {
        self.searching.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use loom::sync::{Arc, Condvar, Mutex};
    use loom::thread;

    /// Each core must get one job, as if jobs never end. A lost wake-up leaves a
    /// core halted for ever, which loom reports as a deadlock.
    #[derive(Default)]
    struct Machine {
        idle: IdleSet,
        jobs: AtomicU32,
        interrupts: [(Mutex<bool>, Condvar); 2],
    }

    impl Machine {
        fn work_waits(&self) -> bool {
            self.jobs.load(Relaxed) != 0
        }

        fn wake(&self, core: Option<usize>) {
            if let Some((pending, arrived)) = core.map(|core| &self.interrupts[core]) {
                *pending.lock().unwrap() = true;
                arrived.notify_one();
            }
        }

        fn halt(&self, core: usize) {
            let (pending, arrived) = &self.interrupts[core];
            let mut pending = pending.lock().unwrap();
            while !std::mem::take(&mut *pending) {
                pending = arrived.wait(pending).unwrap();
            }
        }

        fn find_one_job(&self, core: usize) {
            self.idle.begin_search();
            while self.jobs.try_update(Relaxed, Relaxed, |jobs| jobs.checked_sub(1)).is_err() {
                self.idle.sleep(core, || self.work_waits(), || self.halt(core));
            }
            self.wake(self.idle.end_search(|| self.work_waits()));
        }
    }

    fn every_core_gets_a_job(cores: usize, preemption_bound: Option<usize>) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = preemption_bound;
        model.check(move || {
            let machine = Arc::new(Machine::default());
            let spawn = |core| {
                let machine = machine.clone();
                thread::spawn(move || machine.find_one_job(core))
            };
            let threads: Vec<_> = (0..cores).map(spawn).collect();
            for _ in 0..cores {
                machine.jobs.fetch_add(1, Relaxed);
                machine.wake(machine.idle.work_published());
            }
            threads.into_iter().for_each(|core| core.join().unwrap());
            assert_eq!(machine.idle.searchers(), 0);
            assert!(!(0..cores).any(|core| machine.idle.is_sleeping(core)));
        });
    }

    #[test]
    fn work_published_as_a_core_falls_asleep_is_found() {
        every_core_gets_a_job(1, None);
    }

    #[test]
    fn a_searcher_that_finds_work_passes_the_search_on() {
        every_core_gets_a_job(2, Some(3));
    }
}
