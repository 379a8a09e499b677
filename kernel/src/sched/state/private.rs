//! The part of a P that only its own core touches. No interrupt handler changes it.

use super::goroutine::Runnable;
use crate::machine::clock::Nanos;
use crate::memory::stack::pool;
use core::cell::Cell;
use core::ops::Range;

#[derive(Default)]
pub struct Private {
    /// Picked by the fast path, which then could not switch to it.
    pub chosen: Cell<Option<Runnable>>,
    pub turns: Turns,
    pub debt: Debt,
    /// Whether the holder has stopped the world.
    pub is_stopper: Cell<bool>,
    /// Stacks and ids for new goroutines.
    pub stacks: pool::Cache,
    pub ids: Cell<Range<u64>>,
    pub(super) random: Cell<u64>,
}

/// Whose turn it is, so that no queue starves another.
#[derive(Default)]
pub struct Turns {
    pub slices_until_global: Cell<u32>,
    /// Whether this slice went to a sleeper ahead of the queue.
    pub slice_jumped_queue: Cell<bool>,
    /// Whether the first pinned goroutine was stopped with this slice unfinished.
    pub pinned_resumes: Cell<bool>,
    pub last_slice_was_pinned: Cell<bool>,
    pub last_urgent_was_pinned: Cell<bool>,
}

/// The time that urgent goroutines owe the rest, and when that was worked out.
#[derive(Default)]
pub struct Debt {
    pub owed: Cell<Nanos>,
    pub as_of: Cell<Nanos>,
}
