//! `WaitGroup`.

use crate::cpu::SpinLock;
use crate::sched::goroutine::WaitReason;
use crate::sched::park::park_unlocking;
use crate::sched::ready::WaitQueue;
use crate::sched::spawn::Builder;
use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// A count of unfinished work that goroutines can wait on. Clones share it.
///
/// ```
/// # use gokern::prelude::*;
/// let group = sync::WaitGroup::new();
/// for worker in 0..3 {
///     group.go(move || println!("worker {worker}"));
/// }
/// group.wait();
/// ```
#[derive(Clone, Default)]
pub struct WaitGroup(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// It falls to zero only under the lock, which keeps one round's waiters from the next's.
    count: AtomicUsize,
    waiters: SpinLock<WaitQueue>,
}

/// One unit of a group's count, done when dropped.
pub(crate) struct Share(WaitGroup);

impl Drop for Share {
    #[inline]
    fn drop(&mut self) {
        self.0.done();
    }
}

impl WaitGroup {
    /// The count is zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `delta`, of any integer type. At zero, all waiters are released.
    ///
    /// # Panics
    /// If the count would be negative.
    #[inline]
    #[track_caller]
    pub fn add(&self, delta: impl TryInto<isize>) {
        let Ok(delta) = delta.try_into() else { panic!("WaitGroup counter overflow") };
        let stays_positive =
            |count: usize| count.checked_add_signed(delta).filter(|&count| count != 0);
        if self.0.count.try_update(AcqRel, Relaxed, stays_positive).is_err() {
            self.add_under_lock(delta);
        }
    }

    #[track_caller]
    fn add_under_lock(&self, delta: isize) {
        let mut waiters = self.0.waiters.lock();
        let before =
            self.0.count.try_update(AcqRel, Relaxed, |count| count.checked_add_signed(delta));
        let reached_zero = before.is_ok_and(|count| count.wrapping_add_signed(delta) == 0);
        let released = if reached_zero { core::mem::take(&mut *waiters) } else { WaitQueue::new() };
        drop(waiters);
        assert!(before.is_ok() || delta < 0, "WaitGroup counter overflow");
        assert!(before.is_ok(), "negative WaitGroup counter");
        released.wake_all();
    }

    /// Subtracts one.
    ///
    /// # Panics
    /// If the count is zero.
    #[inline]
    #[track_caller]
    pub fn done(&self) {
        self.add(-1_isize);
    }

    /// Waits until the count is zero.
    pub fn wait(&self) {
        self.wait_for(WaitReason::WaitGroup);
    }

    /// Runs `work` in a new goroutine, which counts as one until it returns.
    #[inline]
    #[track_caller]
    pub fn go(&self, work: impl FnOnce() + Send + 'static) {
        let share = self.share();
        Builder::new().go_detached(move || {
            work();
            drop(share);
        });
    }

    #[inline]
    pub(crate) fn share(&self) -> Share {
        self.add(1_isize);
        Share(self.clone())
    }

    pub(crate) fn wait_for(&self, reason: WaitReason) {
        let waiters = self.0.waiters.lock();
        if self.0.count.load(Acquire) != 0 {
            drop(park_unlocking(waiters, reason, WaitQueue::push));
        }
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitGroup").field("count", &self.0.count).finish()
    }
}
