//! Cancellation, deadlines and values that pass down a tree of work.
//!
//! Preemption is not cancellation: a goroutine stops only when it looks at its context.

mod error;
mod handle;
mod node;
mod values;

pub use error::{Cause, ContextError};

use crate::channel::Receiver;
use crate::cpu::Lazy;
use crate::instant::Instant;
use alloc::boxed::Box;
use core::any::Any;
use core::error::Error;
use core::fmt;
use core::time::Duration;
use handle::Handle;
use values::Values;

/// Go's `context.Context`. Clones are cheap, and are the same context.
///
/// ```
/// # use gokern::{context::ContextError, prelude::*};
/// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
/// select! {
///     recv(context.done()) -> _ => assert_eq!(context.err(), Some(ContextError::DeadlineExceeded)),
///     recv(time::after(Duration::from_secs(60))) -> _ => unreachable!(),
/// }
/// ```
#[derive(Clone, Default)]
pub struct Context {
    /// The nearest ancestor that can be cancelled, or this one.
    node: Option<Handle>,
    values: Values,
}

/// Cancels a context. As in Go, dropping it does not.
#[derive(Clone)]
pub struct Cancel(Handle);

/// Cancels a context when dropped, like Go's `defer cancel()`.
#[derive(Debug)]
#[must_use = "dropping the guard cancels at once"]
pub struct CancelOnDrop(Cancel);

impl Context {
    /// The root: no deadline, no values, and never cancelled.
    #[inline]
    pub fn background() -> Self {
        Self::default()
    }

    /// A child that is cancelled when this one is, or by its [`Cancel`].
    #[inline]
    pub fn with_cancel(&self) -> (Self, Cancel) {
        self.child(None)
    }

    /// A child that also expires after `timeout`.
    #[inline]
    pub fn with_timeout(&self, timeout: Duration) -> (Self, Cancel) {
        self.child(Some(Instant::now() + timeout))
    }

    /// A child that also expires at `deadline`.
    pub fn with_deadline(&self, deadline: Instant) -> (Self, Cancel) {
        self.child(Some(deadline))
    }

    #[inline]
    fn child(&self, deadline: Option<Instant>) -> (Self, Cancel) {
        let [node, cancel] = Handle::new_pair(self.node.as_ref(), deadline);
        (Self { node: Some(node), values: self.values.clone() }, Cancel(cancel))
    }

    /// A child in which `key` stands for `value`. Keys of different types never match.
    ///
    /// ```
    /// # use gokern::prelude::*;
    /// let context = Context::background().with_value("request", 7_u32);
    /// assert_eq!(context.value::<u32>("request"), Some(&7));
    /// ```
    #[must_use]
    pub fn with_value(
        &self,
        key: impl Any + PartialEq + Send + Sync,
        value: impl Any + Send + Sync,
    ) -> Self {
        Self { node: self.node.clone(), values: self.values.with(Box::new(key), Box::new(value)) }
    }

    /// A child that keeps the values, and has no deadline or cancellation.
    #[must_use]
    pub fn without_cancel(&self) -> Self {
        Self { node: None, values: self.values.clone() }
    }

    /// The nearest value for `key`, if there is one and it is a `V`.
    pub fn value<V: Any>(&self, key: impl Any + PartialEq) -> Option<&V> {
        self.values.find(&key)?.downcast_ref()
    }

    /// The earliest deadline among this context and its ancestors.
    pub fn deadline(&self) -> Option<Instant> {
        self.node.as_ref()?.deadline()
    }

    /// A channel that closes when the context ends. Nothing is ever sent on it.
    pub fn done(&self) -> &Receiver<()> {
        static SILENT: Lazy<Receiver<()>> = Lazy::new();
        self.node.as_ref().map_or_else(|| SILENT.get_or(|| Receiver::unfed(0)), Handle::done)
    }

    /// Why the context ended, if it has.
    #[inline]
    pub fn err(&self) -> Option<ContextError> {
        self.node.as_ref()?.err()
    }

    /// The cause given to [`Cancel::cancel_with`], or else [`Self::err`].
    pub fn cause(&self) -> Option<Cause> {
        self.node.as_ref()?.cause()
    }
}

impl Cancel {
    /// Ends the context and all its descendants, unless it has ended already.
    #[inline]
    pub fn cancel(&self) {
        self.0.cancel(None);
    }

    /// [`Self::cancel`], with an error or a message for [`Context::cause`].
    pub fn cancel_with(&self, cause: impl Into<Box<dyn Error + Send + Sync>>) {
        self.0.cancel(Some(cause.into().into()));
    }

    /// A guard that cancels when dropped.
    pub fn cancel_on_drop(self) -> CancelOnDrop {
        CancelOnDrop(self)
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("deadline", &self.deadline())
            .field("err", &self.err())
            .finish()
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").finish_non_exhaustive()
    }
}
