//! What both ends of a channel share, and the operations that involve no other channel.
//!
//! No value is dropped under the lock, since a destructor may block.

use super::errors::{RecvError, SendError, SendTimeoutError, TrySendError};
use super::waiting::{State, TimedWait, collect_promise, wait};
use crate::arch::core_local;
use crate::cpu::{PreemptOff, SpinGuard, SpinLock};
use crate::instant::Instant;
use crate::sched::goroutine::WaitReason;
use crate::sched::ready::{self, Wakeup};
use alloc::boxed::Box;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use gokern_structures::channel::{Parcel, Permit, Received, Sent, Side};

/// What feeds a channel from the clock. It must not keep the channel alive.
pub trait Feeder: Send + Sync {
    /// Delivers what is due by now, so that a poll never finds less than it should.
    fn catch_up(&self);

    /// A receiver has gone, which leaves `left`: one or none.
    fn on_receiver_gone(&self, left: usize);
}

/// In this order, the lock and what every operation writes under it share a cache line.
#[repr(C)]
pub struct Channel<T> {
    /// How many clones each end has.
    pub(super) senders: AtomicUsize,
    pub(super) receivers: AtomicUsize,
    pub(super) feeder: spin::Once<Box<dyn Feeder>>,
    /// By [`Side`]: false from a failed poll until something happens that could help
    /// that side. Written under the lock. `select!` reads it without, to know where to look first.
    may_be_ready: [AtomicBool; 2],
    state: SpinLock<State<T>>,
}

/// The result of a receive that did not wait for a sender.
pub(super) enum Polled<T> {
    Ready(Result<T, RecvError>),
    /// With the state's count of chances.
    Pending(usize),
}

#[inline]
fn unlock_and_wake<T>(state: SpinGuard<'_, State<T>>, woken: Option<Wakeup>) {
    let off = state.unlock();
    if let Some(wakeup) = woken {
        wakeup.wake(&off);
    }
}

impl<T> Channel<T> {
    #[inline]
    pub fn new(capacity: usize) -> Self {
        Self {
            senders: AtomicUsize::new(1),
            receivers: AtomicUsize::new(1),
            feeder: spin::Once::new(),
            may_be_ready: [AtomicBool::new(true), AtomicBool::new(false)],
            state: SpinLock::new(State::with_capacity(capacity)),
        }
    }

    /// Locks the state for something that cannot make either side ready.
    #[inline]
    pub(super) fn lock(&self) -> SpinGuard<'_, State<T>> {
        self.state.lock()
    }

    /// Locks the state for something that may let `side` proceed.
    #[inline]
    pub(super) fn lock_to_help(&self, side: Side) -> SpinGuard<'_, State<T>> {
        let state = self.lock();
        self.hint(side).store(true, Relaxed);
        state
    }

    #[inline]
    pub(super) fn hint(&self, side: Side) -> &AtomicBool {
        &self.may_be_ready[side as usize]
    }

    /// Locks the state for something that may let either side proceed.
    fn lock_to_help_both(&self) -> SpinGuard<'_, State<T>> {
        let state = self.lock_to_help(Side::Send);
        self.hint(Side::Receive).store(true, Relaxed);
        state
    }

    #[inline]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        let mut state = self.lock_to_help(Side::Receive);
        match state.send(value) {
            Sent::Done(woken) => unlock_and_wake(state, woken),
            Sent::Full(value) => return Err(TrySendError::Full(value)),
            Sent::Closed(value) => return Err(TrySendError::Disconnected(value)),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn send(&self, value: T) -> Result<(), SendError<T>> {
        let mut state = self.lock_to_help(Side::Receive);
        state.send_quietly(value).or_else(|value| Self::send_locked(state, value))
    }

    #[inline(never)]
    fn send_locked(mut state: SpinGuard<'_, State<T>>, value: T) -> Result<(), SendError<T>> {
        match state.send(value) {
            Sent::Done(woken) => unlock_and_wake(state, woken),
            Sent::Closed(value) => return Err(SendError(value)),
            Sent::Full(value) => {
                if let Parcel::Value(unsent) = wait(state, Side::Send, Parcel::Value(value)) {
                    return Err(SendError(unsent));
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn recv(&self) -> Result<T, RecvError> {
        let mut state = self.lock_to_help(Side::Send);
        state.receive_quietly().map_or_else(|| self.recv_locked(state), Ok)
    }

    #[inline(never)]
    fn recv_locked<'a>(&'a self, mut state: SpinGuard<'a, State<T>>) -> Result<T, RecvError> {
        loop {
            let parcel = match state.receive(|| true) {
                Received::Value(value, woken) => {
                    unlock_and_wake(state, woken);
                    return Ok(value);
                }
                Received::Closed => return Err(RecvError),
                Received::Promised(sender) => collect_promise(sender, state.unlock()),
                Received::Empty | Received::Coming => wait(state, Side::Receive, Parcel::Empty),
            };
            if let Some(result) = received(parcel) {
                return result;
            }
            state = self.lock_to_help(Side::Send);
        }
    }

    #[inline]
    pub(super) fn poll(&self) -> Polled<T> {
        let mut state = self.lock();
        let polled = match state.receive_quietly() {
            Some(value) => {
                self.hint(Side::Send).store(true, Relaxed);
                Polled::Ready(Ok(value))
            }
            None if state.is_quiet() => Polled::Pending(state.chances(Side::Receive)),
            None => {
                self.hint(Side::Send).store(true, Relaxed);
                return self.poll_locked(state);
            }
        };
        self.hint(Side::Receive).store(!state.is_quiet(), Relaxed);
        polled
    }

    #[inline(never)]
    fn poll_locked<'a>(&'a self, mut state: SpinGuard<'a, State<T>>) -> Polled<T> {
        loop {
            let parcel = match state.receive(can_block) {
                Received::Value(value, woken) => {
                    unlock_and_wake(state, woken);
                    return Polled::Ready(Ok(value));
                }
                Received::Closed => return Polled::Ready(Err(RecvError)),
                Received::Empty => return Polled::Pending(state.chances(Side::Receive)),
                Received::Promised(sender) => collect_promise(sender, state.unlock()),
                Received::Coming => wait(state, Side::Receive, Parcel::Empty),
            };
            if let Some(result) = received(parcel) {
                return Polled::Ready(result);
            }
            state = self.lock_to_help(Side::Send);
        }
    }

    pub(super) fn send_until(
        &self,
        value: T,
        deadline: Instant,
    ) -> Result<(), SendTimeoutError<T>> {
        let mut state = self.lock_to_help(Side::Receive);
        let unsent = match state.send(value) {
            Sent::Done(woken) => {
                unlock_and_wake(state, woken);
                return Ok(());
            }
            Sent::Closed(value) => value,
            Sent::Full(value) if deadline <= Instant::now() => {
                return Err(SendTimeoutError::Timeout(value));
            }
            Sent::Full(value) => {
                let parcel = Parcel::Value(value);
                // SAFETY: `state` is this channel's guard.
                let waiting = unsafe { TimedWait::begin(&self.state, state, Side::Send, parcel) };
                match waiting.finish(WaitReason::Send, Some(deadline)) {
                    Parcel::Value(value) if self.lock().is_closed() => value,
                    Parcel::Value(value) => return Err(SendTimeoutError::Timeout(value)),
                    _ => return Ok(()),
                }
            }
        };
        Err(SendTimeoutError::Disconnected(unsent))
    }

    /// Joins the receivers' queue. For an open rendezvous on which no sender ever waits.
    pub fn queue_receiver(&self) -> TimedWait<'_, T> {
        // SAFETY: the guard is this channel's.
        unsafe { TimedWait::begin(&self.state, self.lock(), Side::Receive, Parcel::Empty) }
    }

    /// Takes a value that is in the buffer, and never blocks. For a channel without senders.
    pub fn take_buffered(&self) -> Option<T> {
        match self.poll() {
            Polled::Ready(result) => result.ok(),
            Polled::Pending(_) => None,
        }
    }

    /// Spends `permit` on `value`, or on nothing. Returns the value if it was not sent.
    #[inline]
    pub(super) fn spend(&self, permit: Permit<T, Wakeup>, value: Option<T>) -> Option<T> {
        // A goroutine whose wait has ended is woken before this one can be preempted.
        let off = PreemptOff::enter();
        let (unsent, woken) = match permit {
            Permit::Closed => return value,
            Permit::Slot => self.lock_to_help_both().use_slot(value),
            Permit::Receiver(receiver) => {
                (None, [receiver.complete(value.map_or(Parcel::Empty, Parcel::Value)), None])
            }
        };
        woken.into_iter().flatten().for_each(|wakeup| wakeup.wake(&off));
        unsent
    }

    /// The caller can be preempted between bursts of wake-ups.
    pub fn close(&self) {
        ready::in_bursts(|_| {
            let mut state = self.lock_to_help_both();
            state.close().map(|woken| unlock_and_wake(state, woken)).is_some()
        });
    }

    /// Closes the channel after the last. Buffered values go too, since others may wait on them.
    pub(super) fn on_receiver_gone(&self, left: usize) {
        if let Some(feeder) = self.feeder.get() {
            feeder.on_receiver_gone(left);
        }
        if left == 0 {
            self.close();
            let unread = self.lock().take_buffer();
            drop(unread);
        }
    }

    pub fn has_waiting_receivers(&self) -> bool {
        self.lock().has_waiters(Side::Receive)
    }

    #[inline]
    pub(super) fn catch_up(&self) {
        if let Some(feeder) = self.feeder.get() {
            feeder.catch_up();
        }
    }
}

/// `None` if a sender claimed this receiver and then sent nothing.
#[inline]
pub(super) fn received<T>(parcel: Parcel<T, Wakeup>) -> Option<Result<T, RecvError>> {
    match parcel {
        Parcel::Value(value) => Some(Ok(value)),
        Parcel::Closed => Some(Err(RecvError)),
        _ => None,
    }
}

/// For a caller that holds a channel's lock.
fn can_block() -> bool {
    core_local::preempt_count() == 1
}
