//! Noticing a goroutine that has stopped moving while the rest go on.
//!
//! The clock is the storm's pauses. Each waits for every core, so a slow host delays
//! the clock as much as the goroutines.

use crate::support::us;
use crate::verdict::check;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};
use gokern::prelude::*;

/// How many pauses one step may take. A worker's is a whole ordeal.
const PATIENCE: u64 = 20_000;
const EXCUSED: u64 = u64::MAX;

/// The most that a step has taken.
pub static WORST: AtomicU64 = AtomicU64::new(0);

/// Goroutines that wait for nobody, each in its own way.
pub const BYSTANDERS: [fn(); 3] =
    [|| (0..10_000).for_each(|turn| _ = black_box(turn)), yield_now, || sleep(us(300))];

pub struct Progress {
    /// For each goroutine, the pauses since its last step.
    stalls: Vec<AtomicU64>,
}

impl Progress {
    pub fn new(count: usize) -> Self {
        Self { stalls: (0..count).map(|_| AtomicU64::new(0)).collect() }
    }

    pub fn note(&self, who: usize) {
        self.stalls[who].store(0, SeqCst);
    }

    /// `who` has finished.
    pub fn excuse(&self, who: usize) {
        self.stalls[who].store(EXCUSED, SeqCst);
    }

    pub fn repeat(&self, who: usize, is_over: &AtomicBool, step: fn()) {
        while !is_over.load(SeqCst) {
            step();
            self.note(who);
        }
    }

    /// For the storm, while the world is stopped.
    pub fn tick(&self) {
        let watched = self.stalls.iter().enumerate().filter(|it| it.1.load(SeqCst) != EXCUSED);
        for (who, stall) in watched {
            let pauses = stall.fetch_add(1, SeqCst);
            WORST.fetch_max(pauses, SeqCst);
            check!(pauses < PATIENCE, "number {who} of the workers and bystanders is stuck");
        }
    }
}
