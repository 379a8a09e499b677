//! A goroutine's place in a channel's queue.
//!
//! Waiters are on the heap, never on a stack, so that a parked stack can be packed.
//! The goroutine keeps a [`Ticket`]. Whoever takes the waiter off the queue gets a
//! [`Claimed`], and with it the parcel, until it completes the wait.

use crate::list::{Links, List, Node};
use crate::selection::Selection;
use alloc::boxed::Box;
use core::cell::Cell;
use core::ptr::NonNull;

/// What a waiter holds.
pub enum Parcel<T, W> {
    /// A receiver that has been given nothing, or a sender whose value was taken.
    Empty,
    /// A value that was received, or is yet to be sent.
    Value(T),
    /// A sender in a `select`, which makes its value only once it is chosen.
    Promise,
    /// What such a sender is given.
    Permit(Permit<T, W>),
    /// A receiver whose channel closed.
    Closed,
}

/// The right to send one value without waiting.
#[must_use]
pub enum Permit<T, W> {
    /// A place in the buffer is reserved.
    Slot,
    /// This receiver waits for it.
    Receiver(Claimed<T, W>),
    /// The send will fail.
    Closed,
}

/// Whom to wake.
pub enum Who<W> {
    /// A goroutine that waits for this alone.
    Alone(W),
    /// One that waits for several things.
    Selecting(NonNull<Selection<W>>),
}

struct Waiter<T, W> {
    links: Links<Self>,
    who: Cell<Option<Who<W>>>,
    parcel: Cell<Parcel<T, W>>,
}

// SAFETY: always the one field.
unsafe impl<T, W> Node for Waiter<T, W> {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

/// The waiting goroutine's hold on its waiter. Dropping it leaks the waiter.
#[must_use]
pub struct Ticket<T, W>(NonNull<Waiter<T, W>>);

impl<T, W> Ticket<T, W> {
    /// A waiter that is in no queue.
    #[inline]
    pub fn new(parcel: Parcel<T, W>) -> Self {
        let waiter =
            Waiter { links: Links::default(), who: Cell::new(None), parcel: Cell::new(parcel) };
        Self(NonNull::from(Box::leak(Box::new(waiter))))
    }

    /// Hands the waiter straight to a partner, without a queue.
    ///
    /// # Safety
    /// It is new, and is not redeemed before `wakeup` is used.
    pub unsafe fn claim(&self, wakeup: W) -> Claimed<T, W> {
        // SAFETY: the ticket keeps the waiter alive, and nobody else has it yet.
        unsafe { self.0.as_ref() }.who.set(Some(Who::Alone(wakeup)));
        Claimed { waiter: self.0 }
    }

    /// Frees the waiter, and returns what it held.
    ///
    /// # Safety
    /// It is in no queue, and if it was claimed, that claim has been completed.
    #[inline]
    pub unsafe fn redeem(self) -> Parcel<T, W> {
        // SAFETY: `new` made the box, and by the caller's promise nobody else has it.
        unsafe { Box::from_raw(self.0.as_ptr()) }.parcel.into_inner()
    }
}

/// A waiter that only the holder can wake. Its `who` stays on the heap until then,
/// where leak detection looks for it.
#[must_use]
pub struct Claimed<T, W> {
    waiter: NonNull<Waiter<T, W>>,
}

impl<T, W> Claimed<T, W> {
    #[inline]
    pub(super) fn take_parcel(&self) -> Parcel<T, W> {
        // SAFETY: the ticket is not redeemed until this claim is completed.
        unsafe { self.waiter.as_ref() }.parcel.replace(Parcel::Empty)
    }

    /// Leaves `parcel` and ends the wait. Returns the goroutine that the caller must wake.
    #[must_use]
    #[inline]
    pub fn complete(self, parcel: Parcel<T, W>) -> Option<W> {
        // SAFETY: as in `take_parcel`. The old parcel is `Empty` or was taken.
        let who = unsafe {
            self.waiter.as_ref().parcel.as_ptr().write(parcel);
            self.waiter.as_ref().who.take()
        };
        match who? {
            Who::Alone(wakeup) => Some(wakeup),
            // SAFETY: `Waiters::claim_first` won the claim.
            Who::Selecting(selection) => unsafe { Selection::finish(selection.as_ptr()) },
        }
    }
}

/// Waiters, oldest first.
pub(super) struct Waiters<T, W>(List<Waiter<T, W>>);

impl<T, W> Waiters<T, W> {
    pub const fn new() -> Self {
        Self(List::new())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether anyone waits who is not part of `own`.
    pub fn has_other_than(&self, own: &Selection<W>) -> bool {
        self.0.iter().any(|waiter| {
            // SAFETY: a queue's waiters are alive, and `who` is the queue's to read.
            let who = unsafe { &*waiter.as_ref().who.as_ptr() };
            !matches!(who, Some(Who::Selecting(selection)) if core::ptr::eq(selection.as_ptr(), own))
        })
    }

    /// # Safety
    /// The waiter is new, and a selection outlives its place here.
    #[inline]
    pub unsafe fn push(&mut self, ticket: &Ticket<T, W>, who: Who<W>) {
        // SAFETY: the ticket keeps the waiter alive until it has left the queue.
        unsafe {
            ticket.0.as_ref().who.set(Some(who));
            self.0.push_back(ticket.0);
        }
    }

    /// # Safety
    /// The waiter is in this queue or none.
    #[inline]
    pub unsafe fn remove(&mut self, ticket: &Ticket<T, W>) {
        // SAFETY: the caller's promise.
        unsafe { self.0.remove(ticket.0) };
    }

    /// Takes the oldest waiter, discarding any whose selection something else has won.
    #[inline]
    pub fn claim_first(&mut self) -> Option<Claimed<T, W>> {
        self.claim_first_if(|_| true)
    }

    /// [`Self::claim_first`], stopping at a waiter whose parcel is not wanted.
    #[inline]
    pub fn claim_first_if(
        &mut self,
        is_wanted: impl Fn(&Parcel<T, W>) -> bool,
    ) -> Option<Claimed<T, W>> {
        loop {
            // SAFETY: a queue's waiters are alive, and their parcels are the queue's.
            if !is_wanted(unsafe { &*self.0.first()?.as_ref().parcel.as_ptr() }) {
                return None;
            }
            let waiter = self.0.pop_front()?;
            let is_ours = |who: &Who<W>| match who {
                Who::Alone(_) => true,
                // SAFETY: its goroutine frees it only after `remove`, which needs this queue.
                Who::Selecting(selection) => unsafe { selection.as_ref() }.claim(),
            };
            // SAFETY: a waiter is freed only after `remove`, or after its claim is completed.
            if unsafe { &*waiter.as_ref().who.as_ptr() }.as_ref().is_some_and(is_ours) {
                return Some(Claimed { waiter });
            }
        }
    }
}
