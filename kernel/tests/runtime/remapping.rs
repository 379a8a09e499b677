//! A large block changes size without a copy.

use crate::heap_support::{
    MIB, MarkedBlock, allocate_mapped_block, assert_heap_returned_to, fragment_memory,
    is_mapped_block,
};
use gokern::prelude::*;

#[test]
fn a_block_grows_to_most_of_memory() {
    let before = runtime::memory();
    let mut block = MarkedBlock::new(before.free / 100 * 55, 1);
    // With this in memory too, `block` cannot reach its final size in place.
    let neighbor = MarkedBlock::new(before.free / 100 * 15, 2);
    for percent in [56, 60, 84] {
        assert!(block.try_resize(before.free / 100 * percent), "{percent}% of free memory");
        block.assert_intact();
    }
    assert!(is_mapped_block(block.as_ptr()));
    neighbor.assert_intact();
    drop((block, neighbor));
    assert_heap_returned_to(before.heap);
}

#[test]
fn a_mapped_block_moves_when_a_copy_would_not_fit() {
    let _memory = fragment_memory(24);
    let mut block = MarkedBlock::new(15 * MIB, 1);
    let old_address = block.as_ptr();
    assert!(block.try_resize(20 * MIB));
    assert_ne!(block.as_ptr(), old_address);
    block.assert_intact();
}

#[test]
fn a_block_below_the_remap_size_is_remapped_when_a_copy_would_not_fit() {
    let _memory = fragment_memory(4);
    let mut block = MarkedBlock::new(MIB - 8192, 1);
    let _rest = MarkedBlock::new(runtime::memory().free - MIB / 2, 2);
    assert!(block.try_resize(MIB + 8192));
    block.assert_intact();
}

#[test]
fn failed_growth_leaves_the_block_intact() {
    let _memory = fragment_memory(8);
    let mut block = MarkedBlock::new(5 * MIB, 1);
    let (address, before) = (block.as_ptr(), runtime::memory().heap);
    // Within its slot, in a larger slot, and in no slot.
    for size in [15 * MIB, 100 * MIB, 1 << 46] {
        assert!(!block.try_resize(size));
        assert_eq!(block.as_ptr(), address);
        block.assert_intact();
    }
    assert_heap_returned_to(before);
}

#[test]
fn shrunken_blocks_return_their_frames_and_their_large_slots() {
    let before = runtime::memory().heap;
    // Only 85 slots can hold 300 MiB.
    let grow_and_shrink = |fill: u8| {
        let mut block = allocate_mapped_block();
        block.push(fill);
        block.reserve_exact(300 * MIB);
        black_box(&mut block).shrink_to(MIB);
        block
    };
    let blocks = Vec::from_iter((0..90).map(grow_and_shrink));
    assert!(blocks.iter().zip(0..).all(|(block, fill)| *block == [fill]));
    assert!(runtime::memory().heap < before + 92 * MIB);
    drop(blocks);
    assert_heap_returned_to(before);
}
