//! A channel's state, which the caller locks, and every change that it can undergo.
//!
//! Nothing here blocks. Whatever returns a `W` has ended that goroutine's wait, and
//! the caller must wake it.
//!
//! Invariants: receivers wait only while the buffer is empty, and senders only while
//! every place in it is full or reserved. Both wait at once only if one `select` is
//! on both sides.

#[cfg(test)]
mod tests;
mod waiter;

pub use waiter::{Claimed, Parcel, Permit, Ticket, Who};

use crate::selection::Selection;
use alloc::collections::VecDeque;
use waiter::Waiters;

/// One end of a channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The senders'.
    Send,
    /// The receivers'.
    Receive,
}

/// What came of trying to send.
#[must_use]
pub enum Sent<T, W> {
    /// It is in the buffer, or with this receiver.
    Done(Option<W>),
    /// There is no room.
    Full(T),
    /// The channel is closed.
    Closed(T),
}

/// What came of trying to receive.
#[must_use]
pub enum Received<T, W> {
    /// A value, and the sender for whom that made room.
    Value(T, Option<W>),
    /// A sender that will make a value once it is given a [`Permit::Receiver`].
    Promised(Claimed<T, W>),
    /// Nothing yet, but a sender that holds a place is making its value. Whoever waits
    /// now is woken as soon as it has, or has given up.
    Coming,
    /// Nothing yet.
    Empty,
    /// Nothing, ever again.
    Closed,
}

/// The buffer and both queues. What every send and receive writes comes first.
#[repr(C)]
pub struct State<T, W> {
    buffer: VecDeque<T>,
    /// Places in the buffer that are neither full nor reserved.
    room: usize,
    /// By [`Side`]: counts the events that may have let that side proceed.
    chances: [u32; 2],
    capacity: usize,
    is_closed: bool,
    /// By [`Side`].
    waiters: [Waiters<T, W>; 2],
}

// SAFETY: values and tokens move through it, and nothing else is shared.
unsafe impl<T: Send, W: Send> Send for State<T, W> {}

const SEND: usize = Side::Send as usize;
const RECEIVE: usize = Side::Receive as usize;

impl<T, W> State<T, W> {
    /// A channel whose buffer is allocated here, and never again.
    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            buffer: VecDeque::with_capacity(capacity),
            room: capacity,
            chances: [0; 2],
            capacity,
            is_closed: false,
            waiters: [Waiters::new(), Waiters::new()],
        }
    }

    /// Whether [`Self::close`] has been called.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The size of the buffer.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many values are in the buffer.
    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// If this is the same at two failed attempts, none between them could have succeeded.
    #[inline]
    pub fn chances(&self, side: Side) -> usize {
        self.chances[side as usize] as usize
    }

    #[inline]
    fn note_chance(&mut self, side: usize) {
        self.chances[side] = self.chances[side].wrapping_add(1);
    }

    /// The common case of [`Self::send`]: into the buffer, with nobody to wake.
    #[inline]
    pub fn send_quietly(&mut self, value: T) -> Result<(), T> {
        if self.room == 0 || self.is_closed || !self.waiters[RECEIVE].is_empty() {
            return Err(value);
        }
        self.room -= 1;
        self.fill_slot(value);
        Ok(())
    }

    /// The common case of [`Self::receive`]: from the buffer, with nobody to wake.
    #[inline]
    pub fn receive_quietly(&mut self) -> Option<T> {
        let value = self.waiters[SEND].is_empty().then(|| self.buffer.pop_front())??;
        self.room += 1;
        self.note_chance(SEND);
        Some(value)
    }

    /// Whether [`Self::receive`] would certainly find nothing.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.room == self.capacity && !self.is_closed && self.waiters[SEND].is_empty()
    }

    /// Sends without waiting.
    #[inline]
    pub fn send(&mut self, value: T) -> Sent<T, W> {
        match self.reserve() {
            Some(Permit::Receiver(receiver)) => Sent::Done(receiver.complete(Parcel::Value(value))),
            Some(Permit::Slot) => {
                self.fill_slot(value);
                Sent::Done(None)
            }
            Some(Permit::Closed) => Sent::Closed(value),
            None => Sent::Full(value),
        }
    }

    /// The first half of a send, if it need not wait.
    #[inline]
    pub fn reserve(&mut self) -> Option<Permit<T, W>> {
        if self.is_closed {
            return Some(Permit::Closed);
        }
        if let Some(receiver) = self.waiters[RECEIVE].claim_first() {
            return Some(Permit::Receiver(receiver));
        }
        self.room = self.room.checked_sub(1)?;
        Some(Permit::Slot)
    }

    /// Spends a [`Permit::Slot`] on `value`, or on nothing. Returns the value if the
    /// channel has closed since, and up to two goroutines to wake.
    pub fn use_slot(&mut self, value: Option<T>) -> (Option<T>, [Option<W>; 2]) {
        if self.is_closed {
            return (value, [None, None]);
        }
        match (self.waiters[RECEIVE].claim_first(), value) {
            (None, Some(value)) => {
                self.fill_slot(value);
                (None, [None, None])
            }
            (receiver, value) => {
                let parcel = value.map_or(Parcel::Empty, Parcel::Value);
                (None, [receiver.and_then(|receiver| receiver.complete(parcel)), self.free_slot()])
            }
        }
    }

    #[inline]
    fn fill_slot(&mut self, value: T) {
        // Lets the compiler see that the buffer never grows.
        assert!(self.buffer.len() != self.buffer.capacity(), "a place was reserved");
        self.buffer.push_back(value);
        self.note_chance(RECEIVE);
    }

    /// Gives a place that has come free to the oldest sender, if one waits.
    #[inline]
    fn free_slot(&mut self) -> Option<W> {
        let Some(sender) = self.waiters[SEND].claim_first() else {
            self.room += 1;
            self.note_chance(SEND);
            return None;
        };
        match sender.take_parcel() {
            Parcel::Value(value) => {
                self.fill_slot(value);
                sender.complete(Parcel::Empty)
            }
            _ => sender.complete(Parcel::Permit(Permit::Slot)),
        }
    }

    /// Receives without waiting. Unless `can_wait` says so, values that have yet to be
    /// made do not count.
    #[inline]
    pub fn receive(&mut self, can_wait: impl Fn() -> bool) -> Received<T, W> {
        if let Some(value) = self.buffer.pop_front() {
            return Received::Value(value, if self.is_closed { None } else { self.free_slot() });
        }
        if self.is_closed {
            return Received::Closed;
        }
        let is_wanted = |parcel: &Parcel<T, W>| matches!(parcel, Parcel::Value(_)) || can_wait();
        let Some(sender) = self.waiters[SEND].claim_first_if(is_wanted) else {
            let is_coming =
                self.room != self.capacity && self.waiters[RECEIVE].is_empty() && can_wait();
            return if is_coming { Received::Coming } else { Received::Empty };
        };
        match sender.take_parcel() {
            Parcel::Value(value) => Received::Value(value, sender.complete(Parcel::Empty)),
            _ => Received::Promised(sender),
        }
    }

    /// Whether `side` may be able to proceed, other than by pairing `own` with itself.
    pub fn looks_ready(&self, side: Side, own: &Selection<W>) -> bool {
        self.is_closed
            || match side {
                Side::Send => self.room != 0 || self.waiters[RECEIVE].has_other_than(own),
                Side::Receive => !self.buffer.is_empty() || self.waiters[SEND].has_other_than(own),
            }
    }

    /// Whether anyone waits on `side`.
    pub fn has_waiters(&self, side: Side) -> bool {
        !self.waiters[side as usize].is_empty()
    }

    /// Queues a waiter.
    ///
    /// # Safety
    /// It is new. A selection stays alive until [`Self::withdraw`].
    #[inline]
    pub unsafe fn enqueue(&mut self, side: Side, ticket: &Ticket<T, W>, who: Who<W>) {
        // SAFETY: the caller's promise.
        unsafe { self.waiters[side as usize].push(ticket, who) };
        self.note_chance(1 - side as usize);
    }

    /// Takes a waiter off its queue, if it is still there.
    ///
    /// # Safety
    /// It was queued on this side of this channel.
    #[inline]
    pub unsafe fn withdraw(&mut self, side: Side, ticket: &Ticket<T, W>) {
        // SAFETY: the caller's promise.
        unsafe { self.waiters[side as usize].remove(ticket) };
    }

    /// Closes the channel and ends one wait. Call it until it returns `None`.
    pub fn close(&mut self) -> Option<Option<W>> {
        if !core::mem::replace(&mut self.is_closed, true) {
            self.note_chance(SEND);
            self.note_chance(RECEIVE);
        }
        if let Some(receiver) = self.waiters[RECEIVE].claim_first() {
            return Some(receiver.complete(Parcel::Closed));
        }
        let sender = self.waiters[SEND].claim_first()?;
        Some(match sender.take_parcel() {
            unsent @ Parcel::Value(_) => sender.complete(unsent),
            _ => sender.complete(Parcel::Permit(Permit::Closed)),
        })
    }

    /// Empties a closed channel's buffer.
    pub fn take_buffer(&mut self) -> VecDeque<T> {
        core::mem::take(&mut self.buffer)
    }
}
