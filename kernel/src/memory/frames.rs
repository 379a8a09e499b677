//! The frame allocator.
//!
//! Its lock is only ever held on a system stack. So a goroutine's stack can grow
//! at any instruction, inside the heap too, without meeting that lock.
//!
//! The heap prefers runs of frames, and takes them from the bottom of memory. Stacks take
//! single frames from the top, so that freeing or packing them tends to leave long runs.

use super::OutOfMemory;
use crate::arch::paging::{self, PAGE_SIZE, Use, physical_to_pointer};
use crate::cpu::{PreemptOff, SpinLock};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use gokern_structures::free_pages::{FreePages, Summary};
use spin::Once;

/// Memory below this is left to firmware and to the trampoline.
pub const LOW_MEMORY_END: usize = 1 << 20;

/// The free frames, by number.
pub struct Frames(FreePages<'static>);

static FRAMES: Once<SpinLock<Frames>> = Once::new();
static TOTAL: AtomicUsize = AtomicUsize::new(0);
static FREE: AtomicUsize = AtomicUsize::new(0);

/// Takes over the `usable` physical ranges. Returns one past the last frame's number.
///
/// # Safety
/// Nothing else uses them, and they are in the physical map.
pub unsafe fn init(usable: impl Iterator<Item = Range<usize>> + Clone) -> usize {
    let runs = usable
        .map(|bytes| bytes.start.max(LOW_MEMORY_END).div_ceil(PAGE_SIZE)..bytes.end / PAGE_SIZE)
        .filter(|run| !run.is_empty());
    let end = runs.clone().map(|run| run.end).max().unwrap_or(0);
    let words = FreePages::words_for(end);
    let own = (words * (size_of::<u64>() + 2 * size_of::<Summary>())).div_ceil(PAGE_SIZE);
    let home = runs.clone().find(|run| run.len() >= own).expect("too little memory to start").start;

    // SAFETY: the `own` frames at `home` are usable, and are taken out of the set
    // below before anything is allocated. Zero is valid for both arrays.
    let mut free = unsafe {
        let bitmap = physical_to_pointer(home * PAGE_SIZE).cast::<u64>();
        bitmap.cast::<u8>().write_bytes(0, own * PAGE_SIZE);
        FreePages::new(
            core::slice::from_raw_parts_mut(bitmap, words),
            core::slice::from_raw_parts_mut(bitmap.add(words).cast(), 2 * words),
        )
    };
    runs.for_each(|run| free.release(run));
    TOTAL.store(free.count(), Relaxed);
    assert!(free.take_exactly(home..home + own));
    FRAMES.call_once(|| SpinLock::new(Frames(free)));
    end
}

/// Runs `work` with the allocator locked.
pub fn with<T>(work: impl FnOnce(&mut Frames) -> T) -> T {
    PreemptOff::enter().on_system_stack(|| {
        let mut frames = FRAMES.get().expect("memory is set up first").lock();
        let result = work(&mut frames);
        FREE.store(frames.0.count(), Relaxed);
        result
    })
}

/// How many frames there are.
pub fn total() -> usize {
    TOTAL.load(Relaxed)
}

/// How many frames were free a moment ago.
pub fn free() -> usize {
    FREE.load(Relaxed)
}

impl Frames {
    /// Takes `count` adjacent frames, which are not zeroed, and returns the first.
    pub fn take(&mut self, count: usize) -> Result<usize, OutOfMemory> {
        if count == 1 { self.0.take_lowest() } else { self.0.take_run(count) }.ok_or(OutOfMemory)
    }

    /// The first of the lowest `count` adjacent free frames, which stay free.
    pub fn find_run(&mut self, count: usize) -> Result<usize, OutOfMemory> {
        self.0.find_run(count).ok_or(OutOfMemory)
    }

    /// Takes between one and `max_count` adjacent frames, from the lowest free one.
    pub fn take_lowest_run(&mut self, max_count: usize) -> Result<Range<usize>, OutOfMemory> {
        self.0.take_lowest_run(max_count).ok_or(OutOfMemory)
    }

    /// Takes a frame from the top of memory, away from the heap's.
    pub fn take_highest(&mut self) -> Result<usize, OutOfMemory> {
        self.0.take_highest().ok_or(OutOfMemory)
    }

    /// Takes exactly `frames`, if they are all free.
    pub fn take_exactly(&mut self, frames: Range<usize>) -> bool {
        self.0.take_exactly(frames)
    }

    /// Gives `frames` back.
    ///
    /// # Safety
    /// The caller took them, and no reference or TLB entry still leads there.
    pub unsafe fn release(&mut self, frames: Range<usize>) {
        self.0.release(frames);
    }

    pub fn free(&self) -> usize {
        self.0.count()
    }

    /// Maps the page at `address` to the one at `physical`.
    ///
    /// # Safety
    /// As for [`paging::map`].
    pub unsafe fn map(
        &mut self,
        address: usize,
        physical: usize,
        purpose: Use,
    ) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's promise; `self` is the lock, and its frames are unused.
        unsafe { paging::map(address, physical, purpose, |level| self.take_table(level)) }
            .ok_or(OutOfMemory)
    }

    /// Maps the pages from `address` to `frames`. The pages share one leaf table.
    ///
    /// # Safety
    /// As for [`paging::map_run`].
    pub unsafe fn map_run(
        &mut self,
        address: usize,
        frames: Range<usize>,
    ) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's promise; `self` is the lock, and its frames are unused.
        unsafe { paging::map_run(address, frames, |level| self.take_table(level)) }
            .ok_or(OutOfMemory)
    }

    /// The physical address for a new page table at `level`. Only leaf tables are ever
    /// freed, so the others must not lie among the stacks.
    fn take_table(&mut self, level: u32) -> Option<usize> {
        let frame = if level == 1 { self.0.take_highest() } else { self.0.take_lowest() };
        frame.map(|frame| frame * PAGE_SIZE)
    }

    /// Maps the page at `address` to a new frame.
    ///
    /// # Safety
    /// The page is not mapped.
    pub unsafe fn commit(&mut self, address: usize) -> Result<(), OutOfMemory> {
        let frame = self.take_highest()?;
        // SAFETY: the frame was just taken, and if mapping fails nothing leads to it.
        unsafe {
            let mapped = self.map(address, frame * PAGE_SIZE, Use::Data);
            mapped.inspect_err(|_| self.release(frame..frame + 1))
        }
    }
}
