//! For each frame, the direct extent that it is part of.
//!
//! | Tag | Frame | Value |
//! |---|---|---|
//! | `SPAN` | any of a span | the span's first frame |
//! | `LARGE` | the first of a large block | the block's frame count |
//! | `TAIL` | any other | the first frame of the large block that last held it, or 0 |
//!
//! A `TAIL` entry counts only if the entry that it names is `LARGE` and long enough. So
//! one store publishes, resizes or withdraws a block of any size, and `TAIL` entries are
//! written with preemption on and never cleared. Only an extent's owner writes its entries.

use super::extent::{Extent, Kind, SPAN_PAGE_COUNT};
use crate::arch::paging::{PAGE_SIZE, PHYSICAL_MAP};
use crate::cpu::PreemptOff;
use crate::memory::frames;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, Release};
use spin::Once;

const TAIL: u32 = 0;
const SPAN: u32 = 1 << 30;
const LARGE: u32 = 2 << 30;
const TAG_MASK: u32 = 3 << 30;

const GROUP_FRAME_COUNT: usize = 64;

static TABLE: Once<OwnerTable> = Once::new();

#[derive(Clone, Copy)]
pub struct OwnerTable {
    entries: &'static [AtomicU32],
    /// A bit for each `GROUP_FRAME_COUNT` frames, set if an extent may start there. A walk
    /// skips the other groups.
    groups: &'static [AtomicU32],
}

/// Makes the table for the frames numbered below `end`.
pub fn init(end: usize) {
    let group_count = end.div_ceil(GROUP_FRAME_COUNT);
    TABLE.call_once(|| OwnerTable {
        entries: allocate_zeroed(group_count * GROUP_FRAME_COUNT),
        groups: allocate_zeroed(group_count.div_ceil(32)),
    });
}

fn allocate_zeroed(count: usize) -> &'static [AtomicU32] {
    let frame_count = (count * size_of::<AtomicU32>()).div_ceil(PAGE_SIZE);
    let first =
        frames::with(|frames| frames.take(frame_count)).expect("too little memory to start");
    let table = super::to_pointer(get_frame_address(first)).cast::<AtomicU32>();
    // SAFETY: the frames are never released, and zero is a valid entry.
    unsafe {
        table.write_bytes(0, count);
        NonNull::slice_from_raw_parts(table, count).as_ref()
    }
}

/// The address of `frame` in the physical map.
#[inline]
pub fn get_frame_address(frame: usize) -> usize {
    PHYSICAL_MAP + frame * PAGE_SIZE
}

/// The frame at `address`. Outside the physical map, the result is past the last frame.
#[inline]
pub fn get_frame(address: usize) -> usize {
    address.wrapping_sub(PHYSICAL_MAP) / PAGE_SIZE
}

impl OwnerTable {
    #[inline]
    pub fn get() -> &'static Self {
        TABLE.get().expect("the heap is set up first")
    }

    /// Publishes the extent in `run`, whose frames the caller has taken.
    #[inline]
    pub fn insert(&self, kind: Kind, run: Range<usize>) {
        let (first_entry, other_tag) = match kind {
            Kind::Span => (SPAN | run.start as u32, SPAN),
            Kind::Large => (LARGE | run.len() as u32, TAIL),
        };
        self.fill(run.start + 1..run.end, other_tag | run.start as u32);
        // A walk between these stores would miss the extent, or clear its group's bit.
        let _off = PreemptOff::enter();
        self.entries[run.start].store(first_entry, Release);
        let group = run.start / GROUP_FRAME_COUNT;
        self.groups[group / 32].fetch_or(1 << (group % 32), Relaxed);
    }

    /// Changes the length of the large block at frame `first`.
    pub fn resize(&self, first: usize, frame_count: usize, new_frame_count: usize) {
        if new_frame_count > frame_count {
            self.fill(first + frame_count..first + new_frame_count, TAIL | first as u32);
        }
        self.entries[first].store(LARGE | new_frame_count as u32, Release);
    }

    /// Withdraws the extent at frame `first`. For a span, preemption is off.
    #[inline]
    pub fn remove(&self, first: usize) {
        let is_span = self.entries[first].load(Relaxed) & TAG_MASK == SPAN;
        self.fill(first..first + if is_span { SPAN_PAGE_COUNT } else { 1 }, TAIL);
    }

    /// The extent that holds `address`, which may be any number.
    #[inline]
    pub fn find_extent(&self, address: usize) -> Option<Extent> {
        let frame = get_frame(address);
        let (first, (tag, frame_count)) = match self.load_entry(frame)? {
            (SPAN, first) => return Some(Extent::Span { start: get_frame_address(first) }),
            (TAIL, first) => (first, self.load_entry(first)?),
            entry => (frame, entry),
        };
        (tag == LARGE && frame < first + frame_count).then(|| {
            Extent::Large(get_frame_address(first)..get_frame_address(first + frame_count))
        })
    }

    /// Visits every extent, lowest first. The world is stopped.
    pub fn for_each_extent(&self, mut visit: impl FnMut(Extent)) {
        for (word_index, word) in self.groups.iter().enumerate() {
            for bit in super::set_bits(word.load(Relaxed).into()) {
                let first = (word_index * 32 + bit) * GROUP_FRAME_COUNT;
                let extents = (first..first + GROUP_FRAME_COUNT)
                    .filter(|&frame| self.is_first_frame(frame))
                    .filter_map(|frame| self.find_extent(get_frame_address(frame)));
                if extents.map(&mut visit).count() == 0 {
                    word.fetch_and(!(1 << bit), Relaxed);
                }
            }
        }
    }

    fn is_first_frame(&self, frame: usize) -> bool {
        self.load_entry(frame).is_some_and(|entry| entry.0 == LARGE || entry == (SPAN, frame))
    }

    /// The tag and the value for `frame`.
    #[inline]
    fn load_entry(&self, frame: usize) -> Option<(u32, usize)> {
        let entry = self.entries.get(frame)?.load(Relaxed);
        Some((entry & TAG_MASK, (entry & !TAG_MASK) as usize))
    }

    #[inline]
    fn fill(&self, frames: Range<usize>, value: u32) {
        self.entries[frames].iter().for_each(|entry| entry.store(value, Relaxed));
    }
}
