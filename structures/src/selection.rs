//! A wait that any of several events can end, and only one does.
//!
//! The waiter registers with each source, then parks. A source first claims the
//! selection, then makes its result visible, then finishes it. Parking and finishing
//! can come in either order: whichever is second ends up with the wake-up token `W`.

use crate::atomic::AtomicU8;
use crate::atomic::Ordering::{AcqRel, Acquire};
use core::cell::Cell;

const CLAIMED: u8 = 1 << 0;
const FINISHED: u8 = 1 << 1;
const PARKED: u8 = 1 << 2;

/// The state of one such wait.
pub struct Selection<W> {
    state: AtomicU8,
    /// The waiter's until it sets [`PARKED`], and then whoever's came second.
    wakeup: Cell<Option<W>>,
}

// SAFETY: `state` gives the cell one owner at a time.
unsafe impl<W: Send> Sync for Selection<W> {}

impl<W> Default for Selection<W> {
    #[inline]
    fn default() -> Self {
        Self { state: AtomicU8::new(0), wakeup: Cell::new(None) }
    }
}

impl<W> Selection<W> {
    /// Returns whether the caller is the first. The waiter can claim it too, to call it off.
    #[inline]
    pub fn claim(&self) -> bool {
        self.state.fetch_or(CLAIMED, AcqRel) & CLAIMED == 0
    }

    /// Whether the source that claimed it is done.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.state.load(Acquire) & FINISHED != 0
    }

    /// Ends the wait. Returns the token if the waiter has parked.
    ///
    /// # Safety
    /// The caller won [`Self::claim`], and calls this once. It takes a pointer because
    /// a waiter that has not parked may free the selection before this returns.
    #[inline]
    pub unsafe fn finish(this: *const Self) -> Option<W> {
        // SAFETY: it is alive up to the addition, and after it if the waiter is parked.
        unsafe {
            let is_parked = (*this).state.fetch_add(FINISHED, AcqRel) & PARKED != 0;
            if is_parked { (*this).wakeup.take() } else { None }
        }
    }

    /// Leaves the waiter's token, or returns it if the wait is over already.
    ///
    /// # Safety
    /// Only the waiter calls this, and once.
    #[inline]
    pub unsafe fn park(&self, wakeup: W) -> Option<W> {
        self.wakeup.set(Some(wakeup));
        let is_finished = self.state.fetch_add(PARKED, AcqRel) & FINISHED != 0;
        if is_finished { self.wakeup.take() } else { None }
    }
}
