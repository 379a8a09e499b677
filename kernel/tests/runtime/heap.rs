extern crate alloc;

use crate::support::in_parallel;
use alloc::alloc::{Layout, alloc, dealloc};
use gokern::prelude::*;
use gokern::runtime::debug;

#[test]
fn an_interior_address_leads_to_its_live_block() {
    for size in [1, 24, 100, 3000, 20_000, 1 << 20] {
        let block = vec![0_u8; size];
        let start = black_box(&block).as_ptr().addr();
        for offset in [0, size / 2, size - 1] {
            let found = debug::block_containing(start + offset).unwrap();
            assert!(found.start == start && found.len() >= size, "{found:x?}");
        }
        drop(block);
        assert_eq!(debug::block_containing(start), None);
    }
    for stray in [0, 4096, usize::MAX, 0xffff_8000_0000_0000, 0xffff_f4ff_ffff_ffff] {
        assert_eq!(debug::block_containing(stray), None);
    }
}

#[test]
fn the_heap_walker_counts_exactly_the_live_blocks() {
    runtime::stop_the_world(|| {
        let before = debug::live_blocks();
        let boxes: Vec<_> = (0..1000).map(|number| Box::new([number; 4])).collect();
        assert_eq!(debug::live_blocks().count, before.count + 1001);
        drop(black_box(boxes));
        assert_eq!(debug::live_blocks(), before);
    });
}

#[test]
fn blocks_keep_their_contents_and_can_be_freed_on_any_core() {
    let (tx, rx) = chan::<(u8, Vec<u8>)>(64);
    in_parallel(4, |number| {
        let mut random = fastrand::Rng::with_seed(number as u64);
        for _ in 0..2000 {
            let (fill, bits) = (random.u8(..), random.u32(0..16));
            let mut block = vec![fill; random.usize(..1 << bits)];
            block.resize(random.usize(..2 << bits), fill);
            if tx.try_send((fill, block)).is_err() || random.bool() {
                rx.try_recv()
                    .into_iter()
                    .for_each(|(fill, block)| assert!(block.iter().all(|&byte| byte == fill)));
            }
        }
    });
}

#[test]
fn every_alignment_is_honoured() {
    for (size, align) in
        [1, 100, 5000].into_iter().flat_map(|size| (0..22).map(move |bits| (size, 1 << bits)))
    {
        let layout = Layout::from_size_align(size, align).unwrap();
        // SAFETY: the size is not zero, and the block is freed with its layout.
        unsafe {
            let block = black_box(alloc(layout));
            assert!(!block.is_null() && block.addr().is_multiple_of(align), "{layout:?}");
            dealloc(block, layout);
        }
    }
}

#[test]
fn small_blocks_give_their_pages_back() {
    let before = runtime::memory().free;
    let boxes: Vec<_> = (0..100_000).map(|number| Box::new([number as u8; 200])).collect();
    assert!(runtime::memory().free < before - (19 << 20));
    drop(black_box(boxes));
    assert!(runtime::memory().free > before - (1 << 20));
}

#[test]
fn try_reserve_fails_softly_when_memory_runs_out() {
    let mut hoard = Vec::with_capacity(1 << 16);
    for size in [64 << 20, 1 << 20, 64 << 10] {
        loop {
            let mut block = Vec::<u8>::new();
            if block.try_reserve_exact(size).is_err() {
                break;
            }
            hoard.push(black_box(block));
        }
    }
    assert!(runtime::memory().free < 16 << 20);
    drop(hoard);
    assert!(Vec::<u8>::new().try_reserve(runtime::memory().total).is_err());
    assert!(Vec::<u8>::new().try_reserve(runtime::memory().total / 4).is_ok());
}
