//! `Condvar`: a rendezvous channel on which a waiter queues before it unlocks.
//!
//! `notify_all` takes the channel away and closes it. So it can be preempted between any
//! two waiters, and those that come meanwhile are not among them.

use super::mutex::MutexGuard;
use crate::channel::shared::Channel;
use crate::cpu::SpinLock;
use crate::instant::Instant;
use crate::sched::goroutine::WaitReason;
use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;
use gokern_structures::channel::Parcel;

/// Lets goroutines wait for a change to a [`super::Mutex`]'s data. They wake oldest
/// first, and never spuriously.
#[derive(Default)]
pub struct Condvar(SpinLock<Option<Arc<Channel<()>>>>);

/// How a wait with a timeout ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    /// Nobody waits.
    pub const fn new() -> Self {
        Self(SpinLock::new(None))
    }

    /// Unlocks, waits to be notified, and locks again.
    pub fn wait<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.wait_until(guard, None).0
    }

    /// [`Self::wait`], for as long as `condition` holds.
    pub fn wait_while<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.wait_while_until(guard, None, condition).0
    }

    /// [`Self::wait`], giving up after `timeout`.
    pub fn wait_timeout<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        self.wait_until(guard, Some(Instant::now() + timeout))
    }

    /// [`Self::wait_while`], giving up after `timeout`.
    pub fn wait_timeout_while<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        condition: impl FnMut(&mut T) -> bool,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        self.wait_while_until(guard, Some(Instant::now() + timeout), condition)
    }

    /// Wakes the goroutine that has waited longest.
    pub fn notify_one(&self) {
        if let Some(channel) = &*self.0.lock() {
            _ = channel.try_send(());
        }
    }

    /// Wakes every goroutine that waits.
    pub fn notify_all(&self) {
        let Some(channel) = self.0.lock().take() else { return };
        channel.close();
    }

    fn wait_while_until<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        while condition(&mut guard) {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return (guard, WaitTimeoutResult(true));
            }
            guard = self.wait_until(guard, deadline).0;
        }
        (guard, WaitTimeoutResult(false))
    }

    fn wait_until<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let (mutex, mut current) = (guard.lock, self.0.lock());
        let channel = current.get_or_insert_with(|| Arc::new(Channel::new(0))).clone();
        let waiting = channel.queue_receiver();
        drop((current, guard));
        let parcel = waiting.finish(WaitReason::Condvar, deadline);
        (mutex.lock(), WaitTimeoutResult(matches!(parcel, Parcel::Empty)))
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
