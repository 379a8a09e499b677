//! The lock under `RwLock`. As in Go, writers queue on a mutex, the one in front
//! holds back new readers, and those go before the next writer.

use super::raw_mutex::RawMutex;
use crate::cpu::{PreemptOff, SpinGuard, SpinLock};
use crate::sched::goroutine::WaitReason;
use crate::sched::loans::{self, Holder};
use crate::sched::park::park_unlocking;
use crate::sched::processor;
use crate::sched::ready::{WaitQueue, Wakeup};
use core::mem::take;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// A writer holds the lock, or waits for the readers to leave.
const WRITER: usize = 1 << 0;
/// Readers are parked, or a loan is out. It is only set beside `WRITER`.
const PARKED: usize = 1 << 1;
/// The rest counts the readers that hold the lock, and for a moment those that meet a writer.
const READER: usize = 1 << 2;

pub struct RawRwLock {
    state: AtomicUsize,
    writers: RawMutex,
    waiters: SpinLock<Waiters>,
}

struct Waiters {
    readers: WaitQueue,
    reader_count: usize,
    writer: Option<Wakeup>,
    /// Whether an urgent goroutine waits, and has lent the holders its urgency.
    is_lending: bool,
}

impl RawRwLock {
    pub const fn new() -> Self {
        let waiters =
            Waiters { readers: WaitQueue::new(), reader_count: 0, writer: None, is_lending: false };
        Self {
            state: AtomicUsize::new(0),
            writers: RawMutex::new(),
            waiters: SpinLock::new(waiters),
        }
    }

    #[inline]
    pub fn try_read(&self) -> bool {
        self.note_reading();
        let is_ours = self
            .state
            .try_update(Acquire, Relaxed, |state| (state & WRITER == 0).then(|| state + READER))
            .is_ok();
        if !is_ours {
            self.note_done_reading();
        }
        is_ours
    }

    #[inline]
    pub fn read(&self) {
        self.note_reading();
        if self.state.fetch_add(READER, Acquire) & WRITER != 0 {
            self.read_slowly();
        }
    }

    #[cold]
    fn read_slowly(&self) {
        self.uncount_reader();
        let mut waiters = self.waiters.lock();
        let join = |state| if state & WRITER == 0 { state + READER } else { state | PARKED };
        if self.state.update(Acquire, Relaxed, join) & WRITER != 0 {
            self.lend_if_urgent(
                &mut waiters,
                &[self.writers.holder(), Holder::Readers(self.address())],
            );
            // The writer counts this reader in before waking it.
            drop(park_unlocking(waiters, WaitReason::ReadLock, |waiters, wakeup| {
                waiters.readers.push(wakeup);
                waiters.reader_count += 1;
            }));
        }
    }

    /// # Safety
    /// The caller holds the lock for reading.
    #[inline]
    pub unsafe fn unlock_read(&self) {
        self.uncount_reader();
        self.note_done_reading();
    }

    #[inline]
    fn uncount_reader(&self) {
        if self.state.fetch_sub(READER, AcqRel) & !PARKED == READER | WRITER {
            self.admit_writer();
        }
    }

    #[cold]
    fn admit_writer(&self) {
        let mut waiters = self.waiters.lock();
        // That writer may have come and gone, and another be waiting for new readers.
        if self.state.load(Acquire) < READER
            && let Some(writer) = waiters.writer.take()
        {
            writer.wake(&waiters.unlock());
        }
    }

    pub fn try_write(&self) -> bool {
        if !self.writers.try_lock() {
            return false;
        }
        let is_ours = self.state.compare_exchange(0, WRITER, Acquire, Relaxed).is_ok();
        if !is_ours {
            // SAFETY: it was taken just above.
            unsafe { self.writers.unlock() };
        }
        is_ours
    }

    #[inline]
    pub fn write(&self) {
        if !self.writers.try_lock() {
            self.wait_for_writers();
        }
        if self.state.fetch_add(WRITER, Acquire) != 0 {
            self.wait_for_readers();
        }
    }

    /// The writer in front may be parked behind readers, who then need the loan.
    #[cold]
    fn wait_for_writers(&self) {
        let (key, off) = (core::ptr::from_ref(&self.waiters).addr(), PreemptOff::enter());
        let is_urgent = loans::caller_is_urgent(&off);
        if is_urgent {
            loans::lend(&off, key, Holder::Readers(self.address()));
        }
        drop(off);
        self.writers.lock(WaitReason::WriteLock);
        if is_urgent {
            loans::end(&PreemptOff::enter(), key);
        }
    }

    #[cold]
    fn wait_for_readers(&self) {
        let mut waiters = self.waiters.lock();
        if self.state.load(Acquire) >= READER {
            self.lend_if_urgent(&mut waiters, &[Holder::Readers(self.address())]);
            drop(park_unlocking(waiters, WaitReason::WriteLock, |waiters, wakeup| {
                waiters.writer = Some(wakeup)
            }));
        }
    }

    /// # Safety
    /// The caller holds the lock for writing.
    #[inline]
    pub unsafe fn unlock_write(&self) {
        if self.state.compare_exchange(WRITER, 0, Release, Relaxed).is_err() {
            self.admit_readers();
        }
        // SAFETY: a writer holds the mutex throughout.
        unsafe { self.writers.unlock() };
    }

    #[cold]
    fn admit_readers(&self) {
        let mut waiters = self.waiters.lock();
        let admitted = take(&mut waiters.reader_count) * READER;
        self.state.update(Release, Relaxed, |state| (state & !(WRITER | PARKED)) + admitted);
        let (readers, was_lending) = (take(&mut waiters.readers), take(&mut waiters.is_lending));
        drop(waiters);
        readers.wake_all();
        // Only now, or this goroutine could be preempted with the urgent one still parked.
        if was_lending {
            loans::end(&PreemptOff::enter(), self.address());
        }
    }

    /// The loans last until the writer unlocks, which `PARKED` sends to the slow path.
    fn lend_if_urgent(&self, waiters: &mut SpinGuard<'_, Waiters>, holders: &[Holder]) {
        if loans::caller_is_urgent(waiters.off()) {
            waiters.is_lending = true;
            self.state.fetch_or(PARKED, Relaxed);
            holders.iter().for_each(|&holder| loans::lend(waiters.off(), self.address(), holder));
        }
    }

    /// Noted from before the lock is taken until after it is let go, so no loan misses a reader.
    #[inline]
    fn note_reading(&self) {
        processor::with_current(|current| current.read_locks.add(self.address()));
    }

    #[inline]
    fn note_done_reading(&self) {
        processor::with_current(|current| current.read_locks.remove(self.address()));
    }

    /// Not that of `writers`, which makes loans of its own.
    #[inline]
    fn address(&self) -> usize {
        core::ptr::from_ref(&self.state).addr()
    }
}
