//! Operations on large blocks can be preempted between steps.

use crate::heap_support::{
    MIB, MarkedBlock, allocate_mapped_block, allocate_with_neighbor, assert_heap_returned_to,
    fragment_memory, is_mapped_block,
};
use crate::support::{ms, us};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use gokern::Builder;
use gokern::prelude::*;
use gokern::runtime::debug;

/// Runs `work` while an urgent goroutine sleeps for `period` and calls `on_tick`, in a loop.
/// Returns that goroutine's greatest lateness.
fn run_with_ticks(
    period: Duration,
    mut on_tick: impl FnMut() + Send,
    work: impl FnOnce(),
) -> Duration {
    let is_done = AtomicBool::new(false);
    scope(|s| {
        let sleeper = Builder::new().urgent().go_scoped(s, || {
            let mut max_lateness = Duration::ZERO;
            while !is_done.load(SeqCst) {
                let deadline = Instant::now() + period;
                time::sleep_until(deadline);
                max_lateness = max_lateness.max(deadline.elapsed());
                on_tick();
            }
            max_lateness
        });
        work();
        is_done.store(true, SeqCst);
        sleeper.join()
    })
}

#[track_caller]
fn assert_steps_are_bounded(mut work: impl FnMut()) {
    let start = Instant::now();
    let repeat_work = || {
        while start.elapsed() < ms(200) {
            work();
        }
    };
    let max_lateness = run_with_ticks(ms(1), || (), repeat_work);
    assert!(max_lateness < us(10), "{max_lateness:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_direct_block_of_800_mib_does_not_delay_an_urgent_goroutine() {
    assert_steps_are_bounded(|| {
        let mut block = black_box(Vec::<u8>::with_capacity(800 * MIB));
        assert!(!is_mapped_block(block.as_ptr()));
        block.shrink_to(MIB);
        black_box(&mut block).reserve_exact(800 * MIB);
        black_box(block);
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_mapped_block_of_800_mib_does_not_delay_an_urgent_goroutine() {
    assert_steps_are_bounded(|| {
        let mut block = allocate_mapped_block();
        for size in [250 * MIB, 400 * MIB, 800 * MIB] {
            black_box(&mut block).reserve_exact(size);
        }
        black_box(block);
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_block_of_scattered_frames_does_not_delay_an_urgent_goroutine() {
    let _memory = fragment_memory(32);
    assert_steps_are_bounded(|| {
        let mut block = black_box(Vec::<u8>::with_capacity(15 * MIB));
        block.reserve_exact(30 * MIB);
        black_box(block);
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn growth_takes_fewer_instructions_than_a_copy() {
    let (mut block, _others) = allocate_with_neighbor(64 * MIB);
    // From the physical map to a slot, and then to a larger slot.
    for size in [65 * MIB, 257 * MIB] {
        let (old_address, start) = (block.as_ptr(), Instant::now());
        block.reserve_exact(size);
        // Copying 64 MiB takes 8 million instructions.
        assert!(start.elapsed() < ms(2), "{:?}", start.elapsed());
        assert_ne!(black_box(&block).as_ptr(), old_address);
    }
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_moving_block_is_readable_through_its_old_address() {
    const MARK: u8 = 7;
    let (mut block, _others) = allocate_with_neighbor(64 * MIB);
    block.push(MARK);
    let mut forwarded_count = 0;
    // From the physical map to a slot, and then to a larger slot.
    for size in [65 * MIB, 257 * MIB] {
        let (old_address, mut missing_count) = (black_box(&block).as_ptr().addr(), 0);
        let check_block = || {
            let Some(found) = debug::block_containing(old_address) else {
                return missing_count += 1;
            };
            forwarded_count += usize::from(found.start != old_address);
            // SAFETY: the range is mapped, and its owner cannot run before this returns.
            unsafe {
                assert_eq!((found.start as *const u8).read_volatile(), MARK);
                ((found.end - 1) as *const u8).read_volatile();
            }
        };
        run_with_ticks(us(20), check_block, || block.reserve_exact(size));
        // Only a tick as `realloc` returns, and the tick after it, may find nothing.
        assert!(missing_count <= 2, "{missing_count}");
    }
    assert!(forwarded_count > 2, "{forwarded_count}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn growth_rolls_back_if_memory_runs_out_between_steps() {
    let _memory = fragment_memory(32);
    let mut block = MarkedBlock::new(8 * MIB, 1);
    let (address, before) = (block.as_ptr(), runtime::memory().heap);
    // Within its slot, and in a larger slot.
    for size in [16 * MIB, 24 * MIB] {
        let mut competitor = None;
        let take_memory = || {
            if competitor.is_none() && runtime::memory().heap > before + MIB {
                competitor = Some(MarkedBlock::new(runtime::memory().free - MIB, 2));
            }
        };
        run_with_ticks(us(20), take_memory, || assert!(!block.try_resize(size)));
        competitor.take().unwrap().assert_intact();
        assert_eq!(block.as_ptr(), address);
        block.assert_intact();
        assert_heap_returned_to(before);
    }
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_block_is_mapped_if_its_run_is_taken_between_steps() {
    let (before, mut competitor) = (runtime::memory().heap, None);
    // The competitor fills every lower gap, and then takes frames from the run.
    let take_next_frames = || {
        if competitor.is_none() && runtime::memory().heap > before + 16 * MIB {
            competitor = Some(Vec::from_iter((0..100).map(|seed| MarkedBlock::new(MIB, seed))));
        }
    };
    run_with_ticks(us(20), take_next_frames, || {
        assert!(is_mapped_block(black_box(Vec::<u8>::with_capacity(800 * MIB)).as_ptr()));
    });
    competitor.take().unwrap().iter().for_each(MarkedBlock::assert_intact);
    assert_heap_returned_to(before);
}
