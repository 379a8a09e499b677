//! The page tables of mapped extents.
//!
//! Each step holds the frame allocator's lock for one run of adjacent frames, and the
//! caller can be preempted between steps. A leaf table is freed as soon as it is empty.
//! The tables above are kept: one for each GiB of slots that has been used.

use super::usage::with_frames;
use crate::arch::paging::{self, LEAF_SPAN, PAGE_SIZE, physical_to_pointer};
use crate::cpu::{PreemptOff, tlb};
use crate::memory::OutOfMemory;
use crate::memory::frames::Frames;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

/// The most pages that one step maps or unmaps.
const STEP_PAGE_COUNT: usize = 256;
/// The most page tables that one step creates: one for each level below the root.
const STEP_TABLE_COUNT: usize = 3;

/// How many leaf tables have been removed and still await their shootdown. Small slots
/// share leaf tables, so another slot can be mapped meanwhile, through a new table. A core
/// that has cached the address of the removed one would fault on that slot.
static UNFLUSHED_TABLE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Whether the frames of a mapping are freed with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameOwnership {
    Owned,
    Aliased,
}

/// Maps `addresses` to new frames. On failure none of them is mapped.
///
/// # Safety
/// They are whole, unmapped pages of the caller's slot.
pub unsafe fn commit(addresses: Range<usize>) -> Result<(), OutOfMemory> {
    // The lowest frames come first, which uses up short runs and preserves long ones.
    let take_run = |frames: &mut Frames, _, max_count| {
        frames.take_lowest_run(max_count).expect("`map` checked the free count")
    };
    // SAFETY: the caller's promise, and the frames are newly taken.
    unsafe { map(addresses, FrameOwnership::Owned, take_run) }
}

/// Maps `addresses` to frames that are in use already. On failure none of them is mapped.
///
/// # Safety
/// As for [`commit`]. `get_run(page_index, max_count)` returns between one and `max_count`
/// frames that the caller owns, for the pages from `page_index` on.
pub unsafe fn alias(
    addresses: Range<usize>,
    get_run: impl Fn(usize, usize) -> Range<usize>,
) -> Result<(), OutOfMemory> {
    // SAFETY: the caller's promise.
    unsafe { map(addresses, FrameOwnership::Aliased, |_, index, count| get_run(index, count)) }
}

/// # Safety
/// As for [`alias`].
unsafe fn map(
    addresses: Range<usize>,
    ownership: FrameOwnership,
    get_run: impl Fn(&mut Frames, usize, usize) -> Range<usize>,
) -> Result<(), OutOfMemory> {
    let mut remaining = addresses.clone();
    while !remaining.is_empty() {
        let data_size = if ownership == FrameOwnership::Owned { remaining.len() } else { 0 };
        let needed_count = data_size / PAGE_SIZE + remaining.len() / LEAF_SPAN + STEP_TABLE_COUNT;
        let page_index = (remaining.start - addresses.start) / PAGE_SIZE;
        let mapped_count = with_frames(|frames| {
            // Checking the total keeps a request that must fail from starving other allocations.
            (frames.free() >= needed_count).then(|| {
                let run = get_run(frames, page_index, count_step_pages(&remaining));
                // SAFETY: the caller's promise, and a step stays in one leaf table.
                unsafe { frames.map_run(remaining.start, run.clone()) }
                    .expect("`needed_count` includes the page tables");
                run.len()
            })
        });
        let Some(mapped_count) = mapped_count else {
            // SAFETY: earlier steps mapped these pages, and nothing has used them.
            unsafe { unmap(addresses.start..remaining.start, ownership) };
            return Err(OutOfMemory);
        };
        remaining.start += mapped_count * PAGE_SIZE;
    }
    if UNFLUSHED_TABLE_COUNT.load(SeqCst) != 0 {
        tlb::flush_everywhere(&PreemptOff::enter());
    }
    Ok(())
}

/// Unmaps `addresses` with one TLB shootdown. Then frees the leaf tables that became
/// empty, and the frames if they are owned.
///
/// # Safety
/// They are whole, mapped pages of the caller's slot, and are not accessed again. Owned
/// frames are mapped in no other slot.
pub unsafe fn unmap(mut addresses: Range<usize>, ownership: FrameOwnership) {
    if addresses.is_empty() {
        return;
    }
    let (mut unmapped_runs, mut table_count) = (RunList::default(), 0);
    while !addresses.is_empty() {
        // SAFETY: the caller's promise; the closure holds the lock for page-table writes.
        // A run enters the list only after it is unmapped.
        with_frames(|_| unsafe {
            let start = addresses.start;
            let run = paging::translate_run(start, count_step_pages(&addresses));
            paging::unmap_run(start, run.len());
            addresses.start += run.len() * PAGE_SIZE;
            if ownership == FrameOwnership::Owned {
                unmapped_runs.push(run);
            }
            if (addresses.is_empty() || addresses.start.is_multiple_of(LEAF_SPAN))
                && let Some(table) = paging::remove_table_if_empty(start)
            {
                UNFLUSHED_TABLE_COUNT.fetch_add(1, SeqCst);
                table_count += 1;
                unmapped_runs.push(table..table + 1);
            }
        });
    }
    tlb::flush_everywhere(&PreemptOff::enter());
    UNFLUSHED_TABLE_COUNT.fetch_sub(table_count, SeqCst);
    while let Some(run) = unmapped_runs.pop() {
        // SAFETY: the run was unmapped before the shootdown.
        with_frames(|frames| unsafe { frames.release(run) });
    }
}

/// How many pages from the start of `addresses` one step may handle.
fn count_step_pages(addresses: &Range<usize>) -> usize {
    let size_in_table = LEAF_SPAN - addresses.start % LEAF_SPAN;
    (addresses.len().min(size_in_table) / PAGE_SIZE).min(STEP_PAGE_COUNT)
}

/// Runs of frames that await a shootdown, linked through their own memory.
///
/// A run starts with two physical addresses: the next run's start, or 0, and its own end.
/// Both are page-aligned, so a core that still walks a removed table finds no present entry.
#[derive(Default)]
struct RunList {
    first_address: usize,
}

impl RunList {
    /// # Safety
    /// The caller owns the frames in `run`, and their contents are not needed.
    unsafe fn push(&mut self, run: Range<usize>) {
        let link = [self.first_address, run.end * PAGE_SIZE];
        self.first_address = run.start * PAGE_SIZE;
        // SAFETY: the caller's promise.
        unsafe { physical_to_pointer(self.first_address).cast::<[usize; 2]>().write(link) };
    }

    fn pop(&mut self) -> Option<Range<usize>> {
        let start = (self.first_address != 0).then_some(self.first_address)?;
        // SAFETY: `push` wrote the link, and the list still owns the run.
        let [next, end] = unsafe { physical_to_pointer(start).cast::<[usize; 2]>().read() };
        self.first_address = next;
        Some(start / PAGE_SIZE..end / PAGE_SIZE)
    }
}
