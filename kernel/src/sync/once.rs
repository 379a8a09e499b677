//! `Once`.

use super::mutex::Mutex;
use crate::sched::goroutine::WaitReason;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Runs one closure, however many goroutines ask.
#[derive(Debug, Default)]
pub struct Once {
    is_completed: AtomicBool,
    turn: Mutex<()>,
}

impl Once {
    /// Nothing has run.
    pub const fn new() -> Self {
        Self { is_completed: AtomicBool::new(false), turn: Mutex::new(()) }
    }

    /// Calls `work` unless a call has completed, and returns once one has. If `work`
    /// panics, the next caller's runs.
    #[inline]
    pub fn call_once(&self, work: impl FnOnce()) {
        if !self.is_completed() {
            let _turn = self.turn.lock_for(WaitReason::Once);
            if !self.is_completed() {
                work();
                self.is_completed.store(true, Release);
            }
        }
    }

    /// Whether a call has completed.
    #[inline]
    pub fn is_completed(&self) -> bool {
        self.is_completed.load(Acquire)
    }
}
