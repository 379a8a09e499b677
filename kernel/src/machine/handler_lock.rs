//! A lock that goroutines share with interrupt handlers.

use crate::cpu::{PreemptOff, SpinLock};
use x86_64::instructions::interrupts::without_interrupts;

/// Its holder waits for nothing that a handler can have interrupted. So it masks
/// interrupts, and leaves the goroutine's stack, whose growth may need the frame lock.
pub struct HandlerLock<T>(SpinLock<T>);

impl<T> HandlerLock<T> {
    pub const fn new(value: T) -> Self {
        Self(SpinLock::new(value))
    }

    /// `work` must not allocate or free.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        PreemptOff::enter().on_system_stack(|| without_interrupts(|| work(&mut self.0.lock())))
    }
}
