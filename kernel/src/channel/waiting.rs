//! Parking in one channel's queue.

use crate::cpu::{PreemptOff, SpinGuard, SpinLock};
use crate::instant::Instant;
use crate::sched::choice::Choice;
use crate::sched::goroutine::WaitReason;
use crate::sched::park::{park, park_unlocking};
use crate::sched::ready::Wakeup;
use core::mem::ManuallyDrop;
use gokern_structures::channel::{self, Claimed, Parcel, Permit, Side, Ticket, Who};

pub(super) type State<T> = channel::State<T, Wakeup>;

/// Parks in `side`'s queue, and returns what the partner left.
#[inline]
pub(super) fn wait<T>(
    state: SpinGuard<'_, State<T>>,
    side: Side,
    parcel: Parcel<T, Wakeup>,
) -> Parcel<T, Wakeup> {
    let reason = if side == Side::Send { WaitReason::Send } else { WaitReason::Receive };
    let ticket = Ticket::new(parcel);
    // SAFETY: the waiter is new, and the goroutine wakes only once it has been
    // taken off the queue and completed.
    unsafe {
        drop(park_unlocking(state, reason, |state, wakeup| {
            state.enqueue(side, &ticket, Who::Alone(wakeup))
        }));
        ticket.redeem()
    }
}

/// Lets a sender in a `select` run, and parks until it has made its value.
#[cold]
pub(super) fn collect_promise<T>(sender: Claimed<T, Wakeup>, off: PreemptOff) -> Parcel<T, Wakeup> {
    let ticket = Ticket::new(Parcel::Empty);
    // SAFETY: the waiter is new, and the goroutine wakes only once it is completed.
    unsafe {
        drop(park(off, WaitReason::Receive, |wakeup| {
            let permit = Permit::Receiver(ticket.claim(wakeup));
            if let Some(sender) = sender.complete(Parcel::Permit(permit)) {
                sender.wake(&PreemptOff::enter());
            }
        }));
        ticket.redeem()
    }
}

/// A place in one queue, which a deadline can end. Dropping it leaks it.
#[must_use]
pub struct TimedWait<'a, T> {
    state: &'a SpinLock<State<T>>,
    side: Side,
    choice: ManuallyDrop<Choice>,
    ticket: Ticket<T, Wakeup>,
}

impl<'a, T> TimedWait<'a, T> {
    /// Joins `side`'s queue, and unlocks.
    ///
    /// # Safety
    /// `locked` is the guard of `state`.
    pub(super) unsafe fn begin(
        state: &'a SpinLock<State<T>>,
        mut locked: SpinGuard<'a, State<T>>,
        side: Side,
        parcel: Parcel<T, Wakeup>,
    ) -> Self {
        let (choice, ticket) = (ManuallyDrop::new(Choice::new()), Ticket::new(parcel));
        // SAFETY: the waiter is new, and the selection is freed only after its withdrawal.
        unsafe { locked.enqueue(side, &ticket, Who::Selecting(choice.selection().into())) };
        Self { state, side, choice, ticket }
    }

    /// Waits, and returns the parcel: unchanged, if no partner came.
    pub fn finish(self, reason: WaitReason, deadline: Option<Instant>) -> Parcel<T, Wakeup> {
        let choice = ManuallyDrop::into_inner(self.choice);
        // SAFETY: this is the one wait, and the withdrawal from `begin`'s queue follows it.
        unsafe {
            choice.wait(reason, deadline.map(Instant::deadline));
            self.state.lock().withdraw(self.side, &self.ticket);
            self.ticket.redeem()
        }
    }
}
