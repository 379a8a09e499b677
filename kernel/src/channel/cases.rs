//! One send or receive, as a part of a selection.

use super::errors::{RecvError, SendError};
use super::shared::{self, Channel, Polled};
use crate::sched::ready::Wakeup;
use alloc::sync::Arc;
use core::ptr::NonNull;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use gokern_structures::channel::{Parcel, Permit, Side, Ticket, Who};
use gokern_structures::selection::Selection;

/// What selecting needs of a case, whatever its channel carries. It is sealed,
/// since its argument types cannot be named outside this crate.
pub trait Case {
    /// Takes effect if that needs no waiting. If not, returns the channel's chances.
    fn poll(&mut self) -> Result<(), usize>;

    /// Lets a timer's channel deliver what is due.
    fn catch_up(&self);

    /// Joins the channel's queue, unless it may be ready. Returns whether it did.
    ///
    /// # Safety
    /// `selection` stays alive until [`Self::withdraw`].
    unsafe fn register(&mut self, selection: &Selection<Wakeup>) -> bool;

    /// Leaves the queue, if it joined. Returns whether the case took effect.
    ///
    /// # Safety
    /// The selection is finished, or the caller has claimed it.
    unsafe fn withdraw(&mut self) -> bool;
}

/// A case, unless it is switched off, and its channel's hint.
pub struct Listed<'a> {
    pub(super) hint: &'a AtomicBool,
    pub(super) case: Option<&'a mut dyn Case>,
}

impl<'a> Listed<'a> {
    #[inline]
    fn new(hint: &'a AtomicBool, case: Option<&'a mut impl Case>) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Self { hint: if case.is_some() { hint } else { &NEVER }, case: case.map(|case| case as _) }
    }
}

/// A case's channel, and its place in the queue while it has one.
struct Registration<'a, T> {
    channel: &'a Arc<Channel<T>>,
    ticket: Option<Ticket<T, Wakeup>>,
}

impl<T> Registration<'_, T> {
    /// # Safety
    /// As for [`Case::register`].
    unsafe fn register(&mut self, side: Side, selection: &Selection<Wakeup>) -> bool {
        let other = if side == Side::Send { Side::Receive } else { Side::Send };
        let mut state = self.channel.lock_to_help(other);
        if state.looks_ready(side, selection) {
            return false;
        }
        let parcel = if side == Side::Send { Parcel::Promise } else { Parcel::Empty };
        let ticket = self.ticket.insert(Ticket::new(parcel));
        // SAFETY: the waiter is new, and the caller keeps the selection alive.
        unsafe { state.enqueue(side, ticket, Who::Selecting(NonNull::from(selection))) };
        true
    }

    /// # Safety
    /// As for [`Case::withdraw`], and `side` is the one that registered.
    unsafe fn withdraw(&mut self, side: Side) -> Option<Parcel<T, Wakeup>> {
        let ticket = self.ticket.take()?;
        // SAFETY: only the selection's winner claims a waiter, and it has finished.
        unsafe {
            self.channel.lock().withdraw(side, &ticket);
            Some(ticket.redeem())
        }
    }
}

/// A receive.
pub struct RecvCase<'a, T> {
    registration: Registration<'a, T>,
    result: Option<Result<T, RecvError>>,
}

impl<'a, T> RecvCase<'a, T> {
    #[inline]
    pub(super) fn on(channel: &'a Arc<Channel<T>>) -> Self {
        Self { registration: Registration { channel, ticket: None }, result: None }
    }

    /// False if the channel is known not to be ready.
    #[inline]
    pub(super) fn hint(&self) -> &'a AtomicBool {
        self.registration.channel.hint(Side::Receive)
    }

    /// Its place in a list of cases.
    #[inline]
    pub fn listed(&mut self, is_on: bool) -> Listed<'_> {
        Listed::new(self.hint(), is_on.then_some(self))
    }

    /// What was received, if this case was chosen.
    #[inline]
    pub fn chosen(&mut self) -> Option<Result<T, RecvError>> {
        self.result.take()
    }
}

impl<T> Case for RecvCase<'_, T> {
    #[inline]
    fn poll(&mut self) -> Result<(), usize> {
        match self.registration.channel.poll() {
            Polled::Ready(result) => self.result = Some(result),
            Polled::Pending(chances) => return Err(chances),
        }
        Ok(())
    }

    fn catch_up(&self) {
        self.registration.channel.catch_up();
    }

    unsafe fn register(&mut self, selection: &Selection<Wakeup>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.registration.register(Side::Receive, selection) }
    }

    unsafe fn withdraw(&mut self) -> bool {
        // SAFETY: the caller's promise.
        self.result =
            unsafe { self.registration.withdraw(Side::Receive) }.and_then(shared::received);
        self.result.is_some()
    }
}

/// A send, which needs its value only once it is chosen.
pub struct SendCase<'a, T> {
    registration: Registration<'a, T>,
    permit: Option<Permit<T, Wakeup>>,
}

impl<'a, T> SendCase<'a, T> {
    #[inline]
    pub(super) fn on(channel: &'a Arc<Channel<T>>) -> Self {
        Self { registration: Registration { channel, ticket: None }, permit: None }
    }

    /// False if the channel is known not to be ready.
    #[inline]
    pub(super) fn hint(&self) -> &'a AtomicBool {
        self.registration.channel.hint(Side::Send)
    }

    /// Its place in a list of cases.
    #[inline]
    pub fn listed(&mut self, is_on: bool) -> Listed<'_> {
        Listed::new(self.hint(), is_on.then_some(self))
    }

    /// The rest of the send, if this case was chosen.
    #[inline]
    pub fn chosen(&mut self) -> Option<ChosenSend<T>> {
        Some(ChosenSend {
            permit: Some(self.permit.take()?),
            channel: self.registration.channel.clone(),
        })
    }
}

/// A send that lacks only its value. Dropping it calls the send off.
pub struct ChosenSend<T> {
    permit: Option<Permit<T, Wakeup>>,
    /// Not borrowed, so that a `select!` arm can drop or replace its sender.
    channel: Arc<Channel<T>>,
}

impl<T> ChosenSend<T> {
    /// It fails only if the channel is closed.
    #[inline]
    pub fn send(mut self, value: T) -> Result<(), SendError<T>> {
        let permit = self.permit.take().expect("only this takes the permit");
        self.channel.spend(permit, Some(value)).map_or(Ok(()), |unsent| Err(SendError(unsent)))
    }
}

impl<T> Drop for ChosenSend<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(permit) = self.permit.take() {
            self.channel.spend(permit, None);
        }
    }
}

impl<T> Case for SendCase<'_, T> {
    #[inline]
    fn poll(&mut self) -> Result<(), usize> {
        let channel = self.registration.channel;
        let mut state = channel.lock_to_help(Side::Receive);
        self.permit = state.reserve();
        channel.hint(Side::Send).store(self.permit.is_some(), Relaxed);
        if self.permit.is_some() { Ok(()) } else { Err(state.chances(Side::Send)) }
    }

    fn catch_up(&self) {}

    unsafe fn register(&mut self, selection: &Selection<Wakeup>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.registration.register(Side::Send, selection) }
    }

    unsafe fn withdraw(&mut self) -> bool {
        // SAFETY: the caller's promise.
        if let Some(Parcel::Permit(permit)) = unsafe { self.registration.withdraw(Side::Send) } {
            self.permit = Some(permit);
        }
        self.permit.is_some()
    }
}
