//! Spans: extents cut into blocks of one size class, shared by all cores.
//!
//! Invariant: a span is on its class's list exactly when it has a free block. An
//! empty span is freed, unless it is the only one there.

use super::extent::{Extent, Kind, SPAN_PAGE_COUNT, SPAN_SIZE};
use super::owners::OwnerTable;
use super::{pages, slots};
use crate::cpu::SpinLock;
use crate::memory::OutOfMemory;
use core::cell::Cell;
use core::ops::Range;
use core::ptr::NonNull;
use gokern_structures::list::{Links, List, Node};
use gokern_structures::size_class::{self, SizeClass};

const WORDS: usize = SPAN_SIZE / size_class::MIN_SIZE / 64;

/// Blocks come first, so that they keep the span's alignment.
const HEADER_OFFSET: usize = SPAN_SIZE - size_of::<Span>();

/// A span's header. Its class's lock guards the cells.
pub struct Span {
    links: Links<Span>,
    block_size: u32,
    /// `2^32 / block_size`, rounded up.
    reciprocal: u32,
    capacity: usize,
    taken_count: Cell<usize>,
    /// A set bit is a block that the program or a cache has.
    taken: [Cell<u64>; WORDS],
}

// SAFETY: always the one field.
unsafe impl Node for Span {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

static WITH_ROOM: [SpinLock<List<Span>>; size_class::COUNT] =
    [const { SpinLock::new(List::new()) }; _];

/// Hands between one and `wanted` blocks to `receive`.
pub fn take(
    class: SizeClass,
    wanted: usize,
    receive: impl FnMut(NonNull<u8>),
) -> Result<(), OutOfMemory> {
    let mut spans = WITH_ROOM[class.index()].lock();
    let pointer = match spans.first() {
        Some(span) => span,
        None => {
            let span = Span::create(class)?;
            // SAFETY: it is new, and lives until `give` has removed it.
            unsafe { spans.push_front(span) };
            span
        }
    };
    // SAFETY: it is on the list, whose lock we hold.
    let span = unsafe { pointer.as_ref() };
    span.take_blocks(wanted, receive);
    if span.is_full() {
        spans.pop_front();
    }
    Ok(())
}

/// Takes `blocks` back.
///
/// # Safety
/// They came from [`take`] with this class, and are not used again.
pub unsafe fn give(class: SizeClass, blocks: impl Iterator<Item = NonNull<u8>>) {
    let (owners, mut empty_spans) = (OwnerTable::get(), List::new());
    let mut spans = WITH_ROOM[class.index()].lock();
    for block in blocks {
        let address = block.addr().get();
        let extent = owners.find_extent(address).or_else(|| slots::find_extent(address));
        let Some(Extent::Span { start }) = extent else {
            panic!("freed {address:#x}, which is not in a span");
        };
        let pointer = Span::header(start);
        // SAFETY: a span lives while it has a taken block, and we hold its lock.
        // By the invariant it is on the list exactly when it is not full.
        unsafe {
            let span = pointer.as_ref();
            if span.is_full() {
                spans.push_back(pointer);
            }
            span.free_block(address);
            if span.taken_count.get() == 0 && spans.has_several() {
                spans.remove(pointer);
                empty_spans.push_front(pointer);
            }
        }
    }
    // Freeing a mapped span waits for a TLB shootdown, which need not block the class.
    let _off = spans.unlock();
    while let Some(span) = empty_spans.pop_front() {
        // SAFETY: it has no taken block, and is on no list.
        unsafe { pages::free(span.as_ref().start(), SPAN_PAGE_COUNT) };
    }
}

impl Span {
    /// The header of the span at address `start`.
    #[inline]
    pub fn header(start: usize) -> NonNull<Self> {
        super::to_pointer(start + HEADER_OFFSET).cast()
    }

    /// The taken block that holds `address`, which is in this span.
    #[inline]
    pub fn block_around(&self, address: usize) -> Option<Range<usize>> {
        let index = self.get_block_index(address);
        // No bit at or above `capacity` is ever set.
        let is_taken = self.taken[index / 64 % WORDS].get() & 1 << (index % 64) != 0;
        is_taken.then(|| self.get_block_range(index))
    }

    pub fn taken_blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let words = self.taken[..self.capacity.div_ceil(64)].iter().enumerate();
        words
            .flat_map(|(word, bits)| super::set_bits(bits.get()).map(move |bit| word * 64 + bit))
            .map(|index| self.get_block_range(index))
    }

    /// Divides by multiplication. That is exact, because the offset times the rounding
    /// error of `reciprocal` is below `SPAN_SIZE * size_class::MAX_SIZE`, or 2^29.
    #[inline]
    fn get_block_index(&self, address: usize) -> usize {
        ((address - self.start()) * self.reciprocal as usize) >> 32
    }

    #[inline]
    fn get_block_range(&self, index: usize) -> Range<usize> {
        let start = self.start() + index * self.block_size as usize;
        start..start + self.block_size as usize
    }

    /// The caller has preemption off, so no heap walk sees the span without its header.
    fn create(class: SizeClass) -> Result<NonNull<Self>, OutOfMemory> {
        let header = Self::header(pages::allocate(Kind::Span, SPAN_PAGE_COUNT, 1)?);
        let span = Self {
            links: Links::default(),
            block_size: class.size() as u32,
            reciprocal: u32::MAX / class.size() as u32 + 1,
            capacity: HEADER_OFFSET / class.size(),
            taken_count: Cell::new(0),
            taken: [const { Cell::new(0) }; _],
        };
        // SAFETY: the pages were just allocated.
        unsafe { header.write(span) };
        Ok(header)
    }

    #[inline]
    fn start(&self) -> usize {
        core::ptr::from_ref(self).addr() - HEADER_OFFSET
    }

    fn is_full(&self) -> bool {
        self.taken_count.get() == self.capacity
    }

    /// Takes the lowest free blocks, so it never reaches a bit past the capacity.
    fn take_blocks(&self, wanted: usize, mut receive: impl FnMut(NonNull<u8>)) {
        let mut left = wanted.min(self.capacity - self.taken_count.get());
        self.taken_count.update(|count| count + left);
        let start = super::to_pointer(self.start());
        let block_size = self.block_size as usize;
        for (word_index, word) in self.taken.iter().enumerate() {
            while word.get() != u64::MAX {
                let Some(fewer) = left.checked_sub(1) else { return };
                left = fewer;
                let bit = word.get().trailing_ones() as usize;
                word.update(|bits| bits | 1 << bit);
                // SAFETY: the index is below the capacity, so inside the span.
                receive(unsafe { start.add((word_index * 64 + bit) * block_size) });
            }
        }
    }

    fn free_block(&self, address: usize) {
        let index = self.get_block_index(address);
        let (word, bit) = (&self.taken[index / 64], 1 << (index % 64));
        assert!(word.get() & bit != 0, "block at {address:#x} freed twice");
        word.update(|bits| bits & !bit);
        self.taken_count.update(|count| count - 1);
    }
}
