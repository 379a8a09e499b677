//! The runtime's lock. Its holder cannot be preempted, so waits are short.

use super::{PreemptOff, tlb};
use core::ops::{Deref, DerefMut};
use spin::mutex::{SpinMutex, SpinMutexGuard};

/// Interrupt handlers take one only where the interrupted code cannot hold it.
#[derive(Default)]
pub struct SpinLock<T>(SpinMutex<T>);

pub struct SpinGuard<'a, T> {
    // Dropped in this order: unlock, then allow preemption.
    data: SpinMutexGuard<'a, T>,
    off: PreemptOff,
}

impl<T> SpinLock<T> {
    pub const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> SpinGuard<'_, T> {
        let off = PreemptOff::enter();
        loop {
            if let Some(data) = self.0.try_lock() {
                return SpinGuard { data, off };
            }
            core::hint::cold_path();
            while self.0.is_locked() {
                pause_while_waiting(&off);
            }
        }
    }

    pub fn try_lock(&self) -> Option<SpinGuard<'_, T>> {
        let off = PreemptOff::enter();
        Some(SpinGuard { data: self.0.try_lock()?, off })
    }
}

/// The holder may be in [`tlb::flush_everywhere`], waiting for this core, whose interrupts may be
/// masked.
#[cold]
#[inline(never)]
fn pause_while_waiting(off: &PreemptOff) {
    tlb::catch_up(off);
    core::hint::spin_loop();
}

impl<T> SpinGuard<'_, T> {
    #[inline]
    pub fn off(&self) -> &PreemptOff {
        &self.off
    }

    /// Unlocks, but keeps preemption off.
    #[inline]
    pub fn unlock(self) -> PreemptOff {
        self.off
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}
