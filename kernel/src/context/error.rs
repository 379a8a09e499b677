//! How a context ends.

use alloc::sync::Arc;
use core::error::Error;

/// Why a context ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ContextError {
    /// It, or an ancestor, was cancelled.
    #[error("context canceled")]
    Canceled = 1,
    /// Its deadline passed.
    #[error("context deadline exceeded")]
    DeadlineExceeded,
}

/// What a context was cancelled with.
pub type Cause = Arc<dyn Error + Send + Sync>;
