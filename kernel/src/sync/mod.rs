//! Locks and other ways to wait. All park the goroutine, never the core, and none
//! is poisoned by a panic.

mod condvar;
mod err_group;
pub(crate) mod guarded;
mod mutex;
mod once;
pub(crate) mod raw_mutex;
mod raw_rw_lock;
mod rw_lock;
mod semaphore;
mod wait_group;

pub use alloc::sync::{Arc, Weak};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use core::sync::atomic;
pub use err_group::ErrGroup;
pub use mutex::{Mutex, MutexGuard};
pub use once::Once;
pub use rw_lock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{Permit, Semaphore};
pub(crate) use wait_group::Share;
pub use wait_group::WaitGroup;
