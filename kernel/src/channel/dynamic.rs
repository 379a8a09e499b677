//! Selecting among a list of cases that is made at run time.

use super::cases::{Case, ChosenSend, RecvCase, SendCase};
use super::ends::{Receiver, Sender};
use super::errors::{RecvError, SelectTimeoutError, SendError, TrySelectError};
use super::select::{Entry, Patience, select};
use crate::instant::Instant;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::AtomicBool;
use core::time::Duration;
use gokern_structures::channel::Side;

/// A chosen case's result, whose type is forgotten until the program names the channel.
trait Outcome {}
impl<T> Outcome for T {}

trait AnyCase<'a>: Case {
    fn outcome(&mut self) -> Option<Box<dyn Outcome + 'a>>;
}

impl<'a, T> AnyCase<'a> for RecvCase<'a, T> {
    fn outcome(&mut self) -> Option<Box<dyn Outcome + 'a>> {
        Some(Box::new(self.chosen()?))
    }
}

impl<'a, T> AnyCase<'a> for SendCase<'a, T> {
    fn outcome(&mut self) -> Option<Box<dyn Outcome + 'a>> {
        Some(Box::new(self.chosen()?))
    }
}

/// A channel's address, and which end.
type End = (*const (), Side);

struct Added<'a> {
    index: usize,
    end: End,
    hint: &'a AtomicBool,
    case: Box<dyn AnyCase<'a> + 'a>,
}

impl Entry for Added<'_> {
    #[inline]
    fn hint(&self) -> &AtomicBool {
        self.hint
    }

    #[inline]
    fn case(&mut self) -> Option<&mut dyn Case> {
        Some(&mut *self.case)
    }
}

/// A `select!` whose cases are a list, with `crossbeam-channel`'s methods.
///
/// ```
/// # use gokern::{Select, prelude::*};
/// let (senders, receivers): (Vec<_>, Vec<_>) = (0..10).map(|_| chan(1)).unzip();
/// senders[7].send("hello").unwrap();
///
/// let mut select = Select::new();
/// for receiver in &receivers {
///     select.recv(receiver);
/// }
/// let chosen = select.select();
/// assert_eq!(chosen.index(), 7);
/// assert_eq!(chosen.recv(&receivers[7]), Ok("hello"));
/// ```
#[derive(Default)]
pub struct Select<'a> {
    /// In no order.
    cases: Vec<Added<'a>>,
    added: usize,
}

/// The case that a [`Select`] chose. Complete it with the same channel.
///
/// Dropping it instead calls a send off, and drops a received value.
#[must_use]
pub struct SelectedOperation<'a> {
    index: usize,
    end: End,
    outcome: Box<dyn Outcome + 'a>,
}

impl<'a> Select<'a> {
    /// No cases.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a send, and returns its index.
    pub fn send<T>(&mut self, sender: &'a Sender<T>) -> usize {
        self.add(
            (Arc::as_ptr(sender.channel()).cast(), Side::Send),
            sender.case().hint(),
            Box::new(sender.case()),
        )
    }

    /// Adds a receive, and returns its index.
    pub fn recv<T>(&mut self, receiver: &'a Receiver<T>) -> usize {
        self.add(
            (Arc::as_ptr(receiver.channel()).cast(), Side::Receive),
            receiver.case().hint(),
            Box::new(receiver.case()),
        )
    }

    fn add(&mut self, end: End, hint: &'a AtomicBool, case: Box<dyn AnyCase<'a> + 'a>) -> usize {
        self.cases.push(Added { index: self.added, end, hint, case });
        self.added += 1;
        self.added - 1
    }

    /// Switches a case off. The others keep their indexes.
    ///
    /// # Panics
    /// If there is no such case.
    #[track_caller]
    pub fn remove(&mut self, index: usize) {
        match self.cases.iter().position(|listed| listed.index == index) {
            Some(position) => drop(self.cases.swap_remove(position)),
            None => panic!("there is no case {index}"),
        }
    }

    /// Waits for a case, choosing uniformly if several are ready. With no cases it
    /// blocks for ever.
    pub fn select(&mut self) -> SelectedOperation<'a> {
        self.choose(Patience::Endless).expect("an endless wait ends with a case")
    }

    /// [`Self::select`], if a case is ready now.
    pub fn try_select(&mut self) -> Result<SelectedOperation<'a>, TrySelectError> {
        self.choose(Patience::None).ok_or(TrySelectError)
    }

    /// [`Self::select`], waiting no longer than `timeout`.
    pub fn select_timeout(
        &mut self,
        timeout: Duration,
    ) -> Result<SelectedOperation<'a>, SelectTimeoutError> {
        self.select_deadline(Instant::now() + timeout)
    }

    /// [`Self::select`], waiting no later than `deadline`.
    pub fn select_deadline(
        &mut self,
        deadline: Instant,
    ) -> Result<SelectedOperation<'a>, SelectTimeoutError> {
        self.choose(Patience::Until(deadline)).ok_or(SelectTimeoutError)
    }

    fn choose(&mut self, patience: Patience) -> Option<SelectedOperation<'a>> {
        let position = select(&mut self.cases, patience)?;
        let Added { index, end, case, .. } = &mut self.cases[position];
        Some(SelectedOperation { index: *index, end: *end, outcome: case.outcome()? })
    }
}

impl SelectedOperation<'_> {
    /// The index that adding the case returned.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Completes a send.
    ///
    /// # Panics
    /// If the case is not a send on this channel.
    #[track_caller]
    pub fn send<T>(self, sender: &Sender<T>, value: T) -> Result<(), SendError<T>> {
        let outcome = self.into_outcome(Arc::as_ptr(sender.channel()).cast(), Side::Send);
        // SAFETY: a channel's address, which stays borrowed, fixes its `T`.
        unsafe { Box::from_raw(outcome.cast::<ChosenSend<T>>()) }.send(value)
    }

    /// Completes a receive.
    ///
    /// # Panics
    /// If the case is not a receive on this channel.
    #[track_caller]
    pub fn recv<T>(self, receiver: &Receiver<T>) -> Result<T, RecvError> {
        let outcome = self.into_outcome(Arc::as_ptr(receiver.channel()).cast(), Side::Receive);
        // SAFETY: as in `send`.
        *unsafe { Box::from_raw(outcome.cast::<Result<T, RecvError>>()) }
    }

    #[track_caller]
    fn into_outcome(self, channel: *const (), side: Side) -> *mut () {
        assert!(self.end == (channel, side), "this is not the channel that was selected");
        Box::into_raw(self.outcome).cast()
    }
}

impl fmt::Debug for Select<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Select").finish_non_exhaustive()
    }
}

impl fmt::Debug for SelectedOperation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SelectedOperation").field("index", &self.index).finish_non_exhaustive()
    }
}
