//! The two ends of a channel.

use super::cases::{RecvCase, SendCase};
use super::errors::{
    RecvError, RecvTimeoutError, SendError, SendTimeoutError, TryRecvError, TrySendError,
};
use super::select::{Patience, select_among};
use super::shared::{Channel, Feeder, Polled};
use crate::instant::Instant;
use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use core::time::Duration;

/// Makes a channel that buffers up to `capacity` values. With 0, each send waits for
/// a receive.
///
/// It closes on [`Sender::close`], or when either end's last clone is dropped.
///
/// ```
/// # use gokern::prelude::*;
/// let (tx, rx) = chan(0);
/// go(move || (1..=3).try_for_each(|n| tx.send(n)));
/// assert_eq!(rx.iter().sum::<i32>(), 6);
/// ```
#[inline]
pub fn chan<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let channel = Arc::new(Channel::new(capacity));
    (Sender(channel.clone()), Receiver(channel))
}

/// The sending end of a channel.
pub struct Sender<T>(Arc<Channel<T>>);

/// The receiving end of a channel. Each value goes to one of its clones.
pub struct Receiver<T>(Arc<Channel<T>>);

impl<T> Sender<T> {
    /// Sends `value`, waiting for room. If the channel is or becomes closed, hands it back.
    #[inline]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.0.send(value)
    }

    /// Sends `value` only if that needs no waiting.
    #[inline]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        self.0.try_send(value)
    }

    /// [`Self::send`], waiting no longer than `timeout`.
    pub fn send_timeout(&self, value: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
        self.send_deadline(value, Instant::now() + timeout)
    }

    /// [`Self::send`], waiting no later than `deadline`.
    pub fn send_deadline(&self, value: T, deadline: Instant) -> Result<(), SendTimeoutError<T>> {
        self.0.send_until(value, deadline)
    }

    /// Closes the channel for every sender. Receivers still get what is in the
    /// buffer. Closing twice is harmless.
    pub fn close(&self) {
        self.0.close();
    }

    #[doc(hidden)]
    #[inline]
    pub fn case(&self) -> SendCase<'_, T> {
        SendCase::on(&self.0)
    }
}

impl<T> Receiver<T> {
    /// Receives a value, waiting for one. Fails once the channel is closed and empty.
    #[inline]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.0.recv()
    }

    /// Receives a value only if one is on offer. If that is from a `select!`, this waits
    /// for its value to be evaluated.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.catch_up();
        match self.0.poll() {
            Polled::Ready(result) => result.map_err(|RecvError| TryRecvError::Disconnected),
            Polled::Pending(_) => Err(TryRecvError::Empty),
        }
    }

    /// [`Self::recv`], waiting no longer than `timeout` for a sender.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_deadline(Instant::now() + timeout)
    }

    /// [`Self::recv`], waiting no later than `deadline`.
    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        let mut case = self.case();
        select_among([case.listed(true)], Patience::Until(deadline));
        case.chosen()
            .ok_or(RecvTimeoutError::Timeout)?
            .map_err(|RecvError| RecvTimeoutError::Disconnected)
    }

    #[doc(hidden)]
    #[inline]
    pub fn case(&self) -> RecvCase<'_, T> {
        RecvCase::on(&self.0)
    }

    /// A channel without senders, which the runtime feeds or closes.
    pub(crate) fn unfed(capacity: usize) -> Self {
        Self(Arc::new(Channel::new(capacity)))
    }

    pub(crate) fn set_feeder(&self, feeder: Box<dyn Feeder>) {
        self.0.feeder.call_once(|| feeder);
    }

    /// Whether any other receiver of the channel exists.
    pub(crate) fn has_clones(&self) -> bool {
        self.0.receivers.load(SeqCst) > 1
    }
}

/// What both ends have.
macro_rules! end {
    ($end:ident, $count:ident) => {
        impl<T> $end<T> {
            /// How many values are in the buffer.
            pub fn len(&self) -> usize {
                self.0.catch_up();
                self.0.lock().buffered()
            }

            /// Whether the buffer is empty, as that of a rendezvous always is.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Whether the buffer is full, as that of a rendezvous always is.
            pub fn is_full(&self) -> bool {
                Some(self.len()) == self.capacity()
            }

            /// The size of the buffer. It is never `None`, since every channel is bounded.
            pub fn capacity(&self) -> Option<usize> {
                Some(self.0.lock().capacity())
            }

            /// Whether both are ends of one channel.
            pub fn same_channel(&self, other: &Self) -> bool {
                Arc::ptr_eq(&self.0, &other.0)
            }

            pub(crate) fn channel(&self) -> &Arc<Channel<T>> {
                &self.0
            }
        }

        impl<T> Clone for $end<T> {
            #[inline]
            fn clone(&self) -> Self {
                self.0.$count.fetch_add(1, Relaxed);
                Self(self.0.clone())
            }
        }

        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end)).finish_non_exhaustive()
            }
        }
    };
}

end!(Sender, senders);
end!(Receiver, receivers);

impl<T> Drop for Sender<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.senders.fetch_sub(1, AcqRel) == 1 {
            self.0.close();
        }
    }
}

impl<T> Drop for Receiver<T> {
    #[inline]
    fn drop(&mut self) {
        if let before @ ..=2 = self.0.receivers.fetch_sub(1, SeqCst) {
            self.0.on_receiver_gone(before - 1);
        }
    }
}
