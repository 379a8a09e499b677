//! `RwLock`.

use super::guarded::{guards_data, owns_data};
use super::raw_rw_lock::RawRwLock;
use core::cell::UnsafeCell;
use core::marker::PhantomData;

/// A lock for many readers or one writer. A waiting writer holds back new readers,
/// so reading twice in one goroutine can deadlock, as in Go.
pub struct RwLock<T: ?Sized> {
    raw: RawRwLock,
    data: UnsafeCell<T>,
}

// SAFETY: readers share the data, and a writer has it alone.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

/// Shared access to an [`RwLock`]'s data. Dropping it unlocks.
#[must_use = "dropping the guard unlocks at once"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    lock: &'a RwLock<T>,
    _stays_with_holder: PhantomData<*const ()>,
}

/// Sole access to an [`RwLock`]'s data. Dropping it unlocks.
#[must_use = "dropping the guard unlocks at once"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    lock: &'a RwLock<T>,
    _stays_with_holder: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for RwLockReadGuard<'_, T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for RwLockWriteGuard<'_, T> {}

impl<T: ?Sized> RwLock<T> {
    /// Waits until no writer holds the lock or waits for it.
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.raw.read();
        RwLockReadGuard { lock: self, _stays_with_holder: PhantomData }
    }

    /// [`Self::read`], if that needs no waiting.
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.raw.try_read().then(|| RwLockReadGuard { lock: self, _stays_with_holder: PhantomData })
    }

    /// Waits until nobody else holds the lock.
    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.raw.write();
        RwLockWriteGuard { lock: self, _stays_with_holder: PhantomData }
    }

    /// [`Self::write`], if that needs no waiting.
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.raw
            .try_write()
            .then(|| RwLockWriteGuard { lock: self, _stays_with_holder: PhantomData })
    }
}

impl<T: ?Sized> Drop for RwLockReadGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this guard exists only while the lock is held for reading.
        unsafe { self.lock.raw.unlock_read() };
    }
}

impl<T: ?Sized> Drop for RwLockWriteGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this guard exists only while the lock is held for writing.
        unsafe { self.lock.raw.unlock_write() };
    }
}

owns_data!(RwLock, RawRwLock, try_read);
guards_data!(RwLockReadGuard);
guards_data!(mut RwLockWriteGuard);
