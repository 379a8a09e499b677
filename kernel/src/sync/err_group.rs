//! `ErrGroup`.

use super::mutex::Mutex;
use super::semaphore::Semaphore;
use super::wait_group::WaitGroup;
use crate::context::{Cancel, Context};
use alloc::sync::Arc;
use core::fmt;

/// Goroutines that work on one task, where the first error cancels the rest.
///
/// ```
/// # use gokern::prelude::*;
/// let group = sync::ErrGroup::new().with_limit(2);
/// let context = group.context().clone();
/// group.go(move || context.done().recv().or(Ok(())));
/// group.go(|| Err("no such file"));
/// assert_eq!(group.wait(), Err("no such file"));
/// ```
pub struct ErrGroup<E> {
    context: Context,
    running: WaitGroup,
    shared: Arc<Shared<E>>,
    limit: Option<Arc<Semaphore>>,
}

struct Shared<E> {
    first_error: Mutex<Option<E>>,
    cancel: Cancel,
}

impl<E: Send + 'static> ErrGroup<E> {
    /// A group with no limit, whose context has no parent.
    pub fn new() -> Self {
        Self::with_context(&Context::background())
    }

    /// A group whose context is a child of `parent`.
    pub fn with_context(parent: &Context) -> Self {
        let (context, cancel) = parent.with_cancel();
        let shared = Arc::new(Shared { first_error: Mutex::new(None), cancel });
        Self { context, running: WaitGroup::new(), shared, limit: None }
    }

    /// Lets no more than `limit` of the goroutines started from now on run at once.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[must_use]
    #[track_caller]
    pub fn with_limit(self, limit: usize) -> Self {
        assert!(limit != 0, "an ErrGroup's limit must be at least 1");
        Self { limit: Some(Arc::new(Semaphore::new(limit))), ..self }
    }

    /// Cancelled by the first error, or when [`Self::wait`] returns.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Runs `work` in a new goroutine, first waiting until the limit allows one.
    #[track_caller]
    pub fn go(&self, work: impl FnOnce() -> Result<(), E> + Send + 'static) {
        let (shared, limit) = (self.shared.clone(), self.limit.clone());
        if let Some(limit) = &limit {
            limit.acquire().forget();
        }
        self.running.go(move || {
            if let Err(error) = work() {
                shared.first_error.lock().get_or_insert(error);
                shared.cancel.cancel();
            }
            if let Some(limit) = limit {
                limit.release();
            }
        });
    }

    /// Waits for every goroutine, and returns the first error.
    pub fn wait(self) -> Result<(), E> {
        self.running.wait();
        self.shared.cancel.cancel();
        self.shared.first_error.lock().take().map_or(Ok(()), Err)
    }
}

impl<E: Send + 'static> Default for ErrGroup<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E> fmt::Debug for ErrGroup<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ErrGroup").field("running", &self.running).finish_non_exhaustive()
    }
}
