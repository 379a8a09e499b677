//! The goroutines of a stopped world, for the leak search.

use crate::arch::vector_state::wipe_spare_areas;
use crate::cpu::PreemptOff;
use crate::memory::stack::suspended::Suspended;
use crate::sched::state::goroutine::Goroutine;
use crate::sched::state::processor::{self, Local};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

/// Proof that the world is stopped.
pub struct StoppedWorld<'a> {
    off: &'a PreemptOff,
    /// Where the part of the stopper's stack that counts begins.
    stack_pointer: usize,
}

impl<'a> StoppedWorld<'a> {
    /// It clears the registers that no goroutine will get back.
    ///
    /// # Panics
    /// Unless the caller has stopped the world.
    pub fn take(off: &'a PreemptOff, stack_pointer: usize) -> Self {
        assert!(Local::of(off).is_stopper(), "the world is running");
        // SAFETY: the other cores are stopped.
        processor::all().iter().for_each(|p| unsafe { wipe_spare_areas(p.core) });
        Self { off, stack_pointer }
    }

    /// Each goroutine that has kept its P, the caller too, and the addresses of its frames.
    pub fn list_running(&self) -> impl Iterator<Item = (&Goroutine, Range<usize>)> {
        processor::all().iter().filter_map(|p| {
            // SAFETY: it cannot finish while the world is stopped.
            let current = unsafe { p.core.current.load(Relaxed).cast::<Goroutine>().as_ref() }?;
            let start = if p.id == self.off.core() {
                self.stack_pointer
            } else {
                p.paused.load(Relaxed).addr()
            };
            Some((current, start..ptr::from_ref(current.stack()?).addr()))
        })
    }

    /// The stack of every other goroutine that has started.
    pub fn list_suspended(&self) -> impl Iterator<Item = Suspended> {
        // SAFETY: the world is stopped.
        unsafe { Suspended::all() }
    }

    /// The one of those whose slot holds `address`, which may be any number.
    pub fn find_suspended(&self, address: usize) -> Option<Suspended> {
        // SAFETY: the world is stopped.
        unsafe { Suspended::around(address) }
    }

    pub fn get_owner(&self, stack: &Suspended) -> &Goroutine {
        // SAFETY: as in `list_running`.
        unsafe { &*stack.owner.cast() }
    }

    /// Clears the stale pointers to goroutines and timers in the Ps' queues.
    pub fn clear_stale_pointers(&self) {
        for p in processor::all() {
            p.queue.clear_unused_slots();
            p.timers.lock().heap.clear_unused_slots();
        }
    }
}
