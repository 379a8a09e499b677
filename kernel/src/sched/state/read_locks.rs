//! Which `RwLock`s a goroutine reads, so that an urgent writer can find whom to hurry.

use core::cell::Cell;

/// The sum of a word for each lock, which counts them in its top half. So one is known
/// exactly, and several match any.
#[derive(Default)]
pub struct ReadLocks(Cell<u64>);

impl ReadLocks {
    const ONE: u64 = 1 << 32;

    #[inline]
    fn word(lock: usize) -> u64 {
        Self::ONE | u64::from(lock as u32)
    }

    #[inline]
    pub fn add(&self, lock: usize) {
        self.0.update(|sum| sum.wrapping_add(Self::word(lock)));
    }

    #[inline]
    pub fn remove(&self, lock: usize) {
        self.0.update(|sum| sum.wrapping_sub(Self::word(lock)));
    }

    pub(in crate::sched) fn may_include(&self, lock: usize) -> bool {
        self.0.get() == Self::word(lock) || self.0.get() >= 2 * Self::ONE
    }
}
