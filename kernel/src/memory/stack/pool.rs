//! Stacks that no goroutine is using.
//!
//! Small ones wait for reuse, in a P's [`Cache`] or the shared list. The rest are
//! unmapped in batches, since that interrupts every core. Their frames are then freed
//! in steps, which stop whenever a preemption is waiting.

use super::slot::Slot;
use super::{FRAMES_USED, OwnedStack, Stack};
use crate::arch::core_local;
use crate::arch::paging::{LEAF_SPAN, LeafSlot, PAGE_SIZE};
use crate::cpu::{PreemptOff, SpinLock};
use crate::memory::{OutOfMemory, frames, tlb};
use arrayvec::ArrayVec;
use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use gokern_structures::list::List;

const CACHE_CAPACITY: usize = 64;
/// Unwanted stacks are unmapped once they are this many, or this large.
const BATCH: usize = 32;
const BATCH_BYTES: usize = 2 << 20;
/// How many pages are freed at a time.
const STEP: usize = 8;
/// The shared list keeps one stack for this many frames of memory.
const FRAMES_PER_WARM_STACK: usize = 128;

struct Shelf {
    stacks: List<Stack>,
    count: usize,
    bytes: usize,
}

static WARM: SpinLock<Shelf> = SpinLock::new(Shelf::EMPTY);
static UNWANTED: SpinLock<Shelf> = SpinLock::new(Shelf::EMPTY);
/// Stacks that no TLB knows of, each with its lowest page that is not yet freed.
static UNMAPPED: SpinLock<ArrayVec<(Slot, usize), BATCH>> = SpinLock::new(ArrayVec::new_const());

impl Shelf {
    const EMPTY: Self = Self { stacks: List::new(), count: 0, bytes: 0 };

    fn push(&mut self, stack: OwnedStack) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + stack.size());
        // SAFETY: an owned stack is in no list, and this one now owns it.
        unsafe { self.stacks.push_front(stack.0) };
    }

    fn pop(&mut self) -> Option<OwnedStack> {
        let stack = OwnedStack(self.stacks.pop_front()?);
        (self.count, self.bytes) = (self.count - 1, self.bytes - stack.size());
        Some(stack)
    }
}

/// One P's reusable stacks.
pub struct Cache {
    stacks: [Cell<Option<OwnedStack>>; CACHE_CAPACITY],
    len: Cell<usize>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { stacks: [const { Cell::new(None) }; _], len: Cell::new(0) }
    }
}

impl Cache {
    /// A stack that can hold `limit`.
    #[inline]
    pub fn take(&self, limit: usize) -> Result<OwnedStack, OutOfMemory> {
        if OwnedStack::reuse_suits(limit)
            && let Some(stack) = self.pop().or_else(|| self.refill())
        {
            return Ok(stack);
        }
        OwnedStack::create(limit)
    }

    /// Whether [`Self::give`] would only put `stack` in this cache. If so, a
    /// goroutine may give away the stack that it is about to leave.
    #[inline]
    pub fn would_keep(&self, stack: &OwnedStack) -> bool {
        stack.is_reusable() && self.len.get() < CACHE_CAPACITY
    }

    /// Puts `stack` in this cache, which has room.
    #[inline]
    pub fn keep(&self, stack: OwnedStack) {
        self.stacks[self.len.get()].set(Some(stack));
        self.len.update(|len| len + 1);
    }

    /// Takes back a stack that nothing runs on.
    pub fn give(&self, stack: OwnedStack) {
        if !stack.is_reusable() {
            return discard(stack);
        }
        if self.len.get() == CACHE_CAPACITY {
            self.spill();
        }
        self.keep(stack);
    }

    #[inline]
    fn pop(&self) -> Option<OwnedStack> {
        self.len.set(self.len.get().checked_sub(1)?);
        self.stacks[self.len.get()].take()
    }

    #[cold]
    fn refill(&self) -> Option<OwnedStack> {
        let mut warm = WARM.lock();
        core::iter::from_fn(|| warm.pop())
            .take(CACHE_CAPACITY / 2)
            .for_each(|stack| self.keep(stack));
        self.pop()
    }

    fn spill(&self) {
        let mut half = core::iter::from_fn(|| self.pop()).take(CACHE_CAPACITY / 2);
        let mut warm = WARM.lock();
        let room = (frames::total() / FRAMES_PER_WARM_STACK).saturating_sub(warm.count);
        half.by_ref().take(room).for_each(|stack| warm.push(stack));
        drop(warm);
        half.for_each(discard);
    }
}

fn discard(stack: OwnedStack) {
    let mut unwanted = UNWANTED.lock();
    unwanted.push(stack);
    if unwanted.count >= BATCH || unwanted.bytes >= BATCH_BYTES {
        let off = unwanted.unlock();
        if free_unmapped(&off, core_local::is_preemption_deferred) {
            unmap_batch(&UNWANTED, &off);
            free_unmapped(&off, core_local::is_preemption_deferred);
        }
    }
}

/// Frees every idle stack outside the Ps' caches.
pub fn release_idle() {
    let off = PreemptOff::enter();
    for shelf in [&UNWANTED, &WARM] {
        while free_unmapped(&off, || false) && shelf.lock().count != 0 {
            unmap_batch(shelf, &off);
        }
    }
}

fn unmap_batch(shelf: &SpinLock<Shelf>, off: &PreemptOff) {
    off.on_system_stack(|| {
        let mut unmapped = UNMAPPED.lock();
        let (room, layout) = (unmapped.remaining_capacity(), super::layout_lock());
        let mut shelf = shelf.lock();
        for stack in core::iter::from_fn(|| shelf.pop()).take(room) {
            // The header goes with the stack, so what is needed of it is copied out.
            let (slot, lowest, top) = (stack.slot(), stack.committed.get(), stack.top());
            (lowest & !(LEAF_SPAN - 1)..top)
                .step_by(LEAF_SPAN)
                .for_each(|start| leaf_at(start).unmap());
            unmapped.push((slot, lowest));
        }
        drop((layout, shelf));
        tlb::flush_everywhere(off);
    });
}

/// Frees the frames of unmapped stacks until `must_stop`. Returns whether none is left.
pub fn free_unmapped(off: &PreemptOff, must_stop: impl Fn() -> bool) -> bool {
    off.on_system_stack(|| {
        loop {
            let mut unmapped = UNMAPPED.lock();
            let Some((slot, lowest)) = unmapped.last_mut() else { return true };
            if must_stop() {
                return false;
            }
            let end = slot.header().addr().get().next_multiple_of(PAGE_SIZE);
            let (leaf, leaf_end) =
                (leaf_at(*lowest), (*lowest + 1).next_multiple_of(LEAF_SPAN).min(end));
            let step = *lowest..leaf_end.min(*lowest + STEP * PAGE_SIZE);
            *lowest = step.end;
            let table =
                core::iter::once_with(|| leaf.take_table()).take((step.end == leaf_end).into());
            free_frames(step.step_by(PAGE_SIZE).map(|page| leaf.unmapped_frame(page)).chain(table));
            if *lowest == end {
                // SAFETY: the list owned the stack, whose tables are now gone.
                unsafe { slot.give_back() };
                unmapped.pop();
            }
        }
    })
}

fn leaf_at(address: usize) -> LeafSlot {
    // SAFETY: callers pass addresses of a stack that nothing runs on, and slots are
    // aligned to leaf tables.
    unsafe { LeafSlot::at(address) }.expect("it has been mapped")
}

/// For frames that were unmapped before the last TLB flush.
pub(super) fn free_frames(addresses: impl Iterator<Item = usize>) {
    frames::with(|frames| {
        let mut numbers = addresses.map(|address| address / PAGE_SIZE).peekable();
        while let Some(first) = numbers.next() {
            // Frames that were taken together are neighbours, and go back as one run.
            let mut run = first..first + 1;
            while let Some(next) = numbers.next_if(|&next| next == run.end || next + 1 == run.start)
            {
                run = run.start.min(next)..run.end.max(next + 1);
            }
            FRAMES_USED.fetch_sub(run.len(), Relaxed);
            // SAFETY: both callers unmapped these frames and flushed every TLB.
            unsafe { frames.release(run) };
        }
    });
}
