//! `Mutex`.

use super::guarded::{guards_data, owns_data};
use super::raw_mutex::RawMutex;
use crate::sched::goroutine::WaitReason;
use core::cell::UnsafeCell;
use core::marker::PhantomData;

/// A lock that owns its data. A waiter that has lost for 1 ms gets it next.
///
/// ```
/// # use gokern::prelude::*;
/// static TOTAL: sync::Mutex<u32> = sync::Mutex::new(0);
/// scope(|s| {
///     for _ in 0..10 {
///         s.go(|| *TOTAL.lock() += 1);
///     }
/// });
/// assert_eq!(*TOTAL.lock(), 10);
/// ```
pub struct Mutex<T: ?Sized> {
    raw: RawMutex,
    data: UnsafeCell<T>,
}

// SAFETY: the lock gives the data to one goroutine at a time.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

/// Access to a [`Mutex`]'s data. Dropping it unlocks.
#[must_use = "dropping the guard unlocks at once"]
pub struct MutexGuard<'a, T: ?Sized> {
    pub(super) lock: &'a Mutex<T>,
    _stays_with_holder: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for MutexGuard<'_, T> {}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. Locking twice in one goroutine is a deadlock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.lock_for(WaitReason::Mutex)
    }

    #[inline]
    pub(super) fn lock_for(&self, reason: WaitReason) -> MutexGuard<'_, T> {
        self.raw.lock(reason);
        MutexGuard { lock: self, _stays_with_holder: PhantomData }
    }

    pub(crate) fn is_held_by_caller(&self) -> bool {
        self.raw.is_held_by_caller()
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.raw.try_lock().then(|| MutexGuard { lock: self, _stays_with_holder: PhantomData })
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: a guard exists only while its lock is held.
        unsafe { self.lock.raw.unlock() };
    }
}

owns_data!(Mutex, RawMutex, try_lock);
guards_data!(mut MutexGuard);
