//! What the tests of fragmentation and remapping share.

#![allow(dead_code, reason = "each test program uses a part")]

use crate::support::{free_idle_stacks, hoard};
use gokern::hw::DmaBuffer;
use gokern::prelude::*;

pub const PAGE_SIZE: usize = 4096;
pub const MIB: usize = 1 << 20;

/// While this exists, the free frames are those with odd numbers, and a few more.
pub struct FragmentedMemory {
    _blocks: Vec<Vec<u8>>,
    _even_frames: Vec<DmaBuffer>,
}

/// Leaves about `free_mebibytes` free, with no 16 adjacent frames.
pub fn fragment_memory(free_mebibytes: usize) -> FragmentedMemory {
    free_idle_stacks();
    let blocks = hoard(2 * free_mebibytes + 1);
    let mut frames = Vec::with_capacity(runtime::memory().free / PAGE_SIZE);
    // The margin lets this goroutine's stack grow.
    while runtime::memory().free > 8 * PAGE_SIZE {
        frames.push(DmaBuffer::new(PAGE_SIZE).unwrap());
    }
    frames.retain(|frame| (frame.physical_address() as usize / PAGE_SIZE).is_multiple_of(2));
    FragmentedMemory { _blocks: blocks, _even_frames: frames }
}

/// Whether `pointer` is in the heap's own region, and not in the physical map.
pub fn is_mapped_block<T>(pointer: *const T) -> bool {
    pointer.addr() >> 40 == 0xff_fff4
}

/// An empty vector of `size` bytes in the physical map, and other blocks, one of which
/// directly follows it and so keeps it from growing in place.
pub fn allocate_with_neighbor(size: usize) -> (Vec<u8>, Vec<Vec<u8>>) {
    let mut others = Vec::with_capacity(64);
    let mut block = black_box(Vec::<u8>::with_capacity(size));
    loop {
        let next = black_box(Vec::<u8>::with_capacity(size));
        if next.as_ptr().addr() == block.as_ptr().addr() + size {
            others.push(next);
            return (block, others);
        }
        others.push(core::mem::replace(&mut block, next));
    }
}

/// An empty vector of 2 MiB that is mapped, although memory is not fragmented.
pub fn allocate_mapped_block() -> Vec<u8> {
    let (mut block, _others) = allocate_with_neighbor(MIB);
    block.reserve_exact(2 * MIB);
    assert!(is_mapped_block(block.as_ptr()));
    block
}

/// A block whose pages each hold a word that depends on the seed and the page's index.
/// Marking one word per page keeps blocks of hundreds of mebibytes fast.
pub struct MarkedBlock {
    words: Vec<usize>,
    seed: usize,
}

impl MarkedBlock {
    const PAGE_WORD_COUNT: usize = PAGE_SIZE / size_of::<usize>();

    #[track_caller]
    pub fn new(size: usize, seed: usize) -> Self {
        let mut block = Self { words: Vec::new(), seed };
        assert!(block.try_resize(size), "no block of {size} bytes: {:?}", runtime::memory());
        block
    }

    /// Reallocates the block, and marks any new pages. Returns whether that succeeded.
    pub fn try_resize(&mut self, size: usize) -> bool {
        let (old_count, new_count) = (self.words.capacity(), size / size_of::<usize>());
        self.words.shrink_to(new_count);
        if self.words.try_reserve_exact(new_count).is_err() {
            return false;
        }
        let first_index = old_count.next_multiple_of(Self::PAGE_WORD_COUNT);
        for index in (first_index..new_count).step_by(Self::PAGE_WORD_COUNT) {
            // SAFETY: `index` is below the capacity.
            unsafe { self.words.as_mut_ptr().add(index).write_volatile(self.get_mark(index)) };
        }
        true
    }

    #[track_caller]
    pub fn assert_intact(&self) {
        for index in (0..self.words.capacity()).step_by(Self::PAGE_WORD_COUNT) {
            // SAFETY: `try_resize` wrote this word, and `realloc` preserves spare capacity.
            let word = unsafe { self.as_ptr().add(index).read_volatile() };
            assert_eq!(word, self.get_mark(index), "word {index} of {:?}", self.as_ptr());
        }
    }

    pub fn as_ptr(&self) -> *const usize {
        self.words.as_ptr()
    }

    fn get_mark(&self, index: usize) -> usize {
        !(self.seed << 32 | index)
    }
}

/// Requires that the heap has returned to `expected` bytes, but for what it may keep: slot
/// tables, upper page tables and a few spans.
#[track_caller]
pub fn assert_heap_returned_to(expected: usize) {
    let actual = runtime::memory().heap;
    assert!(actual.abs_diff(expected) < MIB / 2, "the heap has {actual} bytes, not {expected}");
}
