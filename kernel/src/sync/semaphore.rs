//! `Semaphore`.

use crate::cpu::SpinLock;
use crate::sched::goroutine::WaitReason;
use crate::sched::park::park_unlocking;
use crate::sched::ready::WaitQueue;
use core::fmt;

/// A number of permits, handed out in order of asking.
///
/// ```
/// let semaphore = gokern::sync::Semaphore::new(1);
/// let permit = semaphore.acquire();
/// assert!(semaphore.try_acquire().is_none());
/// drop(permit);
/// assert_eq!(semaphore.available_permits(), 1);
/// ```
pub struct Semaphore(SpinLock<State>);

/// Invariant: goroutines wait only while no permit is free.
struct State {
    free: usize,
    waiters: WaitQueue,
}

/// One of a [`Semaphore`]'s permits. Dropping it gives it back.
#[derive(Debug)]
#[must_use = "dropping the permit gives it back at once"]
pub struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    /// All of `permits` are free.
    pub const fn new(permits: usize) -> Self {
        Self(SpinLock::new(State { free: permits, waiters: WaitQueue::new() }))
    }

    /// Waits for a permit.
    pub fn acquire(&self) -> Permit<'_> {
        let mut state = self.0.lock();
        match state.free.checked_sub(1) {
            Some(free) => state.free = free,
            None => drop(park_unlocking(state, WaitReason::Semaphore, |state, wakeup| {
                state.waiters.push(wakeup)
            })),
        }
        Permit(self)
    }

    /// Takes a permit if one is free.
    pub fn try_acquire(&self) -> Option<Permit<'_>> {
        let mut state = self.0.lock();
        state.free = state.free.checked_sub(1)?;
        Some(Permit(self))
    }

    /// Adds a permit, such as one that was forgotten.
    pub fn release(&self) {
        let mut state = self.0.lock();
        match state.waiters.pop() {
            Some(waiter) => waiter.wake(&state.unlock()),
            None => state.free = state.free.saturating_add(1),
        }
    }

    /// How many permits were free a moment ago.
    pub fn available_permits(&self) -> usize {
        self.0.lock().free
    }
}

impl Permit<'_> {
    /// Keeps the permit taken, so that any goroutine can [`Semaphore::release`] it.
    pub fn forget(self) {
        core::mem::forget(self);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("free", &self.available_permits()).finish()
    }
}
