//! Why a channel operation failed. The names are `crossbeam-channel`'s.

use core::fmt;
use thiserror::Error;

/// The channel is closed. This holds the value that was not sent.
#[derive(Clone, Copy, PartialEq, Eq, Error)]
#[error("sending on a closed channel")]
pub struct SendError<T>(pub T);

/// Why `try_send` failed, with the value that was not sent.
#[derive(Clone, Copy, PartialEq, Eq, Error)]
pub enum TrySendError<T> {
    /// There is no room, and no receiver waits.
    #[error("sending on a full channel")]
    Full(T),
    /// The channel is closed.
    #[error("sending on a closed channel")]
    Disconnected(T),
}

/// Why `send_timeout` failed, with the value that was not sent.
#[derive(Clone, Copy, PartialEq, Eq, Error)]
pub enum SendTimeoutError<T> {
    /// The time ran out.
    #[error("timed out waiting to send")]
    Timeout(T),
    /// The channel is closed.
    #[error("sending on a closed channel")]
    Disconnected(T),
}

/// The channel is closed, and its buffer is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[error("receiving on an empty and closed channel")]
pub struct RecvError;

/// Why `try_recv` failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
pub enum TryRecvError {
    /// No value is there yet.
    #[error("receiving on an empty channel")]
    Empty,
    /// The channel is closed, and its buffer is empty.
    #[error("receiving on an empty and closed channel")]
    Disconnected,
}

/// Why `recv_timeout` failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
pub enum RecvTimeoutError {
    /// The time ran out.
    #[error("timed out waiting to receive")]
    Timeout,
    /// The channel is closed, and its buffer is empty.
    #[error("receiving on an empty and closed channel")]
    Disconnected,
}

/// No case of a `Select` was ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[error("no case is ready")]
pub struct TrySelectError;

/// No case of a `Select` became ready in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[error("timed out waiting for a case")]
pub struct SelectTimeoutError;

impl<T> SendError<T> {
    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SendError(..)")
    }
}

/// Gives an enum `into_inner`, and a `Debug` that does not need one of `T`.
macro_rules! holds_value {
    ($error:ident: $($variant:ident),+) => {
        impl<T> $error<T> {
            /// The value that was not sent.
            pub fn into_inner(self) -> T {
                let ($(Self::$variant(value))|+) = self;
                value
            }
        }

        impl<T> fmt::Debug for $error<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant(_) => concat!(stringify!($variant), "(..)"),)+
                })
            }
        }
    };
}

holds_value!(TrySendError: Full, Disconnected);
holds_value!(SendTimeoutError: Timeout, Disconnected);
