//! Parking until the first of several events, or a deadline.

use super::park::park;
use super::state::goroutine::WaitReason;
use super::wake::alarm::{Alarm, Ring};
use super::wake::ready::Wakeup;
use crate::cpu::PreemptOff;
use crate::machine::clock::Nanos;
use alloc::sync::Arc;
use gokern_structures::selection::Selection;

impl Ring for Selection<Wakeup> {
    fn ring(alarm: Arc<Alarm<Self>>, _: Nanos, off: &PreemptOff) {
        if alarm.claim()
            // SAFETY: the claim is ours.
            && let Some(wakeup) = unsafe { Self::finish(&alarm.ringer) }
        {
            wakeup.wake(off);
        }
    }
}

/// A [`Selection`] on the heap, with what it takes to wait for it.
pub struct Choice(Arc<Alarm<Selection<Wakeup>>>);

impl Choice {
    #[inline]
    pub fn new() -> Self {
        Self(Alarm::new(Selection::default()))
    }

    #[inline]
    pub fn selection(&self) -> &Selection<Wakeup> {
        &self.0
    }

    /// Blocks until the selection is finished, by a source or by `deadline`.
    ///
    /// # Safety
    /// It is called once.
    pub unsafe fn wait(&self, reason: WaitReason, deadline: Option<Nanos>) {
        if self.0.is_finished() {
            return;
        }
        if let Some(deadline) = deadline {
            self.0.hold().set(deadline);
        }
        drop(park(PreemptOff::enter(), reason, |wakeup| {
            // SAFETY: the caller's promise.
            if let Some(wakeup) = unsafe { self.0.park(wakeup) } {
                wakeup.wake(&PreemptOff::enter());
            }
        }));
        if deadline.is_some() {
            self.0.hold().cancel();
        }
    }
}
