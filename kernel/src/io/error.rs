//! Why input or output failed.

/// The result of input or output.
pub type Result<T> = core::result::Result<T, Error>;

/// A failure of input or output.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: &'static str,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// What was read is not what was asked for, such as a line that is not UTF-8.
    InvalidData,
    /// An argument or a setting makes no sense.
    InvalidInput,
    /// There is no such device, or no such host name.
    NotFound,
    /// The device or the kernel cannot do that.
    Unsupported,
    /// Memory ran out.
    OutOfMemory,
    /// A stated limit, such as that on connections, has been reached.
    QuotaExceeded,
    /// That has been done already, and can be done only once.
    AlreadyExists,
    /// A timeout ran out, a context's deadline passed, or the peer stopped answering.
    TimedOut,
    /// The call's context was cancelled.
    Cancelled,
    /// The call would have to wait, and the socket is set not to.
    WouldBlock,
    /// The stream ended before the buffer was full.
    UnexpectedEof,
    /// Nothing listens at that address.
    ConnectionRefused,
    /// The peer abandoned the connection.
    ConnectionReset,
    /// The socket has no peer.
    NotConnected,
    /// The connection is closed for writing.
    BrokenPipe,
    /// Another socket has that port.
    AddrInUse,
    /// That address is not this machine's.
    AddrNotAvailable,
    /// No route leads to that address.
    NetworkUnreachable,
    /// The machine has no network card, or no address.
    NetworkDown,
    /// None of the above.
    Other,
}

impl Error {
    /// An error of this kind, which displays as `message`.
    pub const fn new(kind: ErrorKind, message: &'static str) -> Self {
        Self { kind, message }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl embedded_io::Error for Error {
    fn kind(&self) -> embedded_io::ErrorKind {
        macro_rules! namesakes {
            ($($kind:ident)*) => {
                match self.kind {
                    $(ErrorKind::$kind => embedded_io::ErrorKind::$kind,)*
                    _ => embedded_io::ErrorKind::Other,
                }
            };
        }
        namesakes! {
            InvalidData InvalidInput NotFound Unsupported OutOfMemory AlreadyExists TimedOut
            ConnectionRefused ConnectionReset NotConnected BrokenPipe AddrInUse AddrNotAvailable
        }
    }
}
