//! No heap allocation needs adjacent frames.

extern crate alloc;

use crate::heap_support::{
    MIB, MarkedBlock, PAGE_SIZE, assert_heap_returned_to, fragment_memory, is_mapped_block,
};
use crate::support::{free_idle_stacks, hoard, in_parallel, wait_until};
use alloc::alloc::{Layout, alloc, dealloc, realloc};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use gokern::Builder;
use gokern::hw::DmaBuffer;
use gokern::prelude::*;
use gokern::runtime::debug;

fn assert_free_memory_fits_one_block() {
    let block = MarkedBlock::new(runtime::memory().free - MIB, 1);
    assert!(is_mapped_block(block.as_ptr()));
    block.assert_intact();
}

#[test]
fn a_large_block_fits_between_small_blocks() {
    let _most = hoard(64);
    let mut blocks = Vec::from_iter((0..56 << 10).map(|_| Vec::<u8>::with_capacity(1024)));
    let _retained = black_box(Vec::from_iter(blocks.drain(..).step_by(1000)));
    assert!(runtime::memory().free > 48 * MIB);
    assert_free_memory_fits_one_block();
}

#[test]
fn a_large_block_fits_between_stacks() {
    const COUNT: usize = 3000;
    let (_most, parked_count) = (hoard(48), AtomicUsize::new(0));
    let ((end_most, most), (end_rest, rest)) = (chan::<()>(0), chan::<()>(0));
    let live_count = runtime::num_goroutine();
    scope(|s| {
        for number in 0..COUNT {
            let (receiver, parked_count) =
                (if number % 30 == 0 { &rest } else { &most }, &parked_count);
            // The stack of an urgent goroutine is never packed.
            Builder::new()
                .urgent()
                .go_scoped(s, || (parked_count.fetch_add(1, SeqCst), receiver.recv()));
        }
        wait_until(|| parked_count.load(SeqCst) == COUNT);
        end_most.close();
        wait_until(|| runtime::num_goroutine() <= live_count + COUNT / 30);
        free_idle_stacks();
        assert_free_memory_fits_one_block();
        end_rest.close();
    });
}

#[test]
fn spans_need_no_adjacent_frames_and_are_returned() {
    let _memory = fragment_memory(16);
    let before = runtime::memory().heap;
    let boxes = Vec::from_iter((0..60_000_usize).map(|number| Box::new([number; 25])));
    assert!(is_mapped_block(&raw const *boxes[59_999]));
    assert!(boxes.iter().enumerate().all(|(number, words)| **words == [number; 25]));
    drop(boxes);
    assert_heap_returned_to(before);
}

#[test]
fn aligned_blocks_need_no_adjacent_frames_and_stay_aligned_as_they_grow() {
    let _memory = fragment_memory(16);
    for (size, shift) in
        [1, 100_000, MIB].into_iter().flat_map(|size| (13..=32).map(move |shift| (size, shift)))
    {
        let layout = Layout::from_size_align(size, 1 << shift).unwrap();
        let new_layout = Layout::from_size_align(5 * MIB, 1 << shift).unwrap();
        let is_aligned =
            |block: *mut u8| !block.is_null() && block.addr().is_multiple_of(1 << shift);
        // SAFETY: no size is zero, and each call gets the block's current layout.
        unsafe {
            let block = black_box(alloc(layout));
            assert!(is_aligned(block), "{block:?} for {layout:?}");
            block.add(size - 1).write(7);
            let block = black_box(realloc(block, layout, new_layout.size()));
            assert!(is_aligned(block), "{block:?} for {new_layout:?}");
            assert_eq!(block.add(size - 1).read(), 7);
            dealloc(block, new_layout);
        }
    }
}

#[test]
fn copies_of_packed_stacks_need_no_adjacent_frames() {
    fn park_with_frame<const WORD_COUNT: usize>(number: usize, park: &dyn Fn()) {
        let frame = [number; WORD_COUNT];
        black_box(&frame);
        park();
        assert!(black_box(&frame).iter().all(|&word| word == number));
    }
    // Unpacked, their stacks would take over 32 MiB.
    const COUNT: usize = 4000;
    let (_memory, (tx, rx), parked_count) =
        (fragment_memory(20), chan::<()>(0), AtomicUsize::new(0));
    let park = &|| _ = (parked_count.fetch_add(1, SeqCst), rx.recv());
    scope(|s| {
        for number in 0..COUNT {
            // The copy of the larger frame is a large block, which a page fault frees.
            let run = if number % 10 == 0 { park_with_frame::<1200> } else { park_with_frame::<8> };
            s.go(move || run(number, park));
        }
        wait_until(|| parked_count.load(SeqCst) == COUNT);
        assert!(runtime::memory().stacks < 20 * MIB);
        tx.close();
    });
}

#[test]
fn page_tables_count_as_heap_and_are_freed() {
    let _memory = fragment_memory(16);
    // The first allocation creates the slot table and the upper page tables.
    drop(MarkedBlock::new(12 * MIB, 1));
    runtime::stop_the_world(|| {
        let before = runtime::memory();
        let block = MarkedBlock::new(12 * MIB, 1);
        assert_eq!(runtime::memory().heap - before.heap, 12 * MIB + 6 * PAGE_SIZE);
        drop(block);
        let after = runtime::memory();
        assert_eq!(after.heap, before.heap);
        assert_eq!(after.free + after.stacks, before.free + before.stacks);
    });
}

#[test]
fn the_heap_walker_finds_mapped_blocks() {
    let _memory = fragment_memory(16);
    for size in [48, 3000, 7000, 20 * PAGE_SIZE, 3 * MIB] {
        runtime::stop_the_world(|| {
            let mut blocks = Vec::with_capacity(1 << 16);
            let before = debug::live_blocks();
            // Existing direct spans fill up first.
            while !blocks.last().is_some_and(|block: &Vec<u8>| is_mapped_block(block.as_ptr())) {
                blocks.push(Vec::with_capacity(size));
            }
            assert_eq!(debug::live_blocks().count, before.count + blocks.len());
            let start = black_box(&blocks).last().unwrap().as_ptr().addr();
            let found = debug::block_containing(start).unwrap();
            assert!(found.start == start && found.len() >= size, "{found:x?}");
            assert_eq!(debug::block_containing(found.end - 1), Some(found.clone()));
            assert_ne!(debug::block_containing(found.end), Some(found));
            blocks.clear();
            assert_eq!(debug::block_containing(start), None);
            assert_eq!(debug::live_blocks(), before);
        });
    }
}

#[test]
fn a_freed_block_is_gone_from_every_tlb() {
    let _memory = fragment_memory(4);
    let ((request, requests), (reply, replies)) = (chan::<MarkedBlock>(0), chan(0));
    let reader = Builder::new().pin(runtime::num_cpu() - 1).go(move || {
        for block in requests.iter() {
            block.assert_intact();
            assert!(reply.send(block).is_ok());
        }
    });
    let writer = Builder::new().pin(0).go(move || {
        let mut taken_frames = Vec::with_capacity(50);
        for seed in 0..50 {
            assert!(request.send(MarkedBlock::new(32 * PAGE_SIZE, seed)).is_ok());
            drop(replies.recv());
            // The next block has the same address, and a different frame in each page.
            taken_frames.push(DmaBuffer::new(PAGE_SIZE).unwrap());
        }
    });
    writer.join();
    reader.join();
}

#[test]
fn random_allocations_on_every_core_keep_their_contents() {
    let _memory = fragment_memory(64);
    let before = runtime::memory().heap;
    in_parallel(4, |number| {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let mut blocks = Vec::from_iter((0..4).map(|_| MarkedBlock::new(8, 0)));
        for step in 0..400 {
            let max_size = random.choice([8 << 10, 100 << 10, MIB, 3 * MIB]).unwrap();
            let (size, block) = (random.usize(8..max_size), &mut blocks[random.usize(..4)]);
            block.assert_intact();
            if random.bool() {
                *block = MarkedBlock::new(size, step * 4 + number);
            } else {
                assert!(block.try_resize(size));
            }
            block.assert_intact();
        }
    });
    // Small blocks of every class have left spans in the caches.
    debug::live_blocks();
    assert!(runtime::memory().heap < before + 2 * MIB, "{before}, then {:?}", runtime::memory());
}
