//! For how long a call will wait.

use crate::context::{Context, ContextError};
use crate::io::{Error, ErrorKind, Result};
use crate::time::Duration;

pub const TIMED_OUT: Error = Error::new(ErrorKind::TimedOut, "timed out");

/// What makes a call give up.
#[derive(Clone, Default)]
pub struct Patience {
    pub timeout: Option<Duration>,
    pub context: Option<Context>,
    pub is_nonblocking: bool,
}

impl Patience {
    pub fn until_done(context: &Context) -> Self {
        Self { context: Some(context.clone()), ..Self::default() }
    }

    /// Refuses zero, as `std` does.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) -> Result<()> {
        if timeout == Some(Duration::ZERO) {
            return Err(Error::new(ErrorKind::InvalidInput, "a timeout cannot be zero"));
        }
        self.timeout = timeout;
        Ok(())
    }

    /// Fails if the context has ended.
    pub fn check(&self) -> Result<()> {
        match self.context.as_ref().and_then(Context::err) {
            None => Ok(()),
            Some(ContextError::Canceled) => {
                Err(Error::new(ErrorKind::Cancelled, "context canceled"))
            }
            Some(ContextError::DeadlineExceeded) => {
                Err(Error::new(ErrorKind::TimedOut, "context deadline exceeded"))
            }
        }
    }
}
