use crate::stacks::descend;
use crate::support::{free_idle_stacks, hoard, wait_until};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use gokern::prelude::*;

/// Unpacked, their stacks would take 32 MiB, which is twice what the tests leave.
const COUNT: usize = 4000;

#[test]
fn parked_stacks_are_packed_and_come_back_intact() {
    let (_hoard, (tx, rx), parked) = (hoard(16), chan::<()>(0), AtomicUsize::new(0));
    scope(|s| {
        for number in 0..COUNT {
            let (rx, parked) = (&rx, &parked);
            s.go(move || {
                let (small, mut large) = ([number; 8], None);
                // Some span pages, and one in a hundred is too deep to pack.
                let wait = || (parked.fetch_add(1, SeqCst), rx.recv());
                match number % 100 {
                    0 => large = Some(with_frame::<3000>(number, wait)),
                    1..10 => large = Some(with_frame::<700>(number, wait)),
                    _ => _ = (black_box(&small), wait()),
                }
                assert!(*black_box(&small) == [number; 8] && large != Some(false));
            });
        }
        wait_until(|| parked.load(SeqCst) == COUNT);
        tx.close();
    });
}

#[inline(never)]
fn with_frame<const WORDS: usize>(
    number: usize,
    wait: impl FnOnce() -> (usize, Result<(), gokern::channel::RecvError>),
) -> bool {
    let frame = [number; WORDS];
    black_box(&frame);
    let _ = wait();
    *black_box(&frame) == [number; WORDS]
}

#[test]
fn what_is_borrowed_from_a_packed_stack_stays_usable() {
    let (_hoard, gate, parked) = (hoard(16), sync::WaitGroup::new(), AtomicUsize::new(0));
    gate.add(1);
    scope(|s| {
        for number in 0..COUNT / 3 {
            let (gate, parked) = (&gate, &parked);
            s.go(move || {
                let total = sync::Mutex::new(number);
                let add = || {
                    parked.fetch_add(1, SeqCst);
                    gate.wait();
                    *total.lock() += 1;
                };
                scope(|s| _ = (s.go(add), s.go(add)));
                assert_eq!(total.into_inner(), number + 2);
            });
        }
        wait_until(|| parked.load(SeqCst) == COUNT / 3 * 2);
        gate.done();
    });
}

#[test]
fn stacks_that_cannot_be_packed_do_not_make_the_rest_thrash() {
    let (_hoard, (tx, rx)) = (hoard(20), chan::<()>(0));
    let large = gokern::Builder::new().stack_limit(64 << 20);
    large.go(move || with_frame::<{ 1 << 20 }>(1, || (0, rx.recv())));
    wait_until(|| runtime::memory().free < 13 << 20);

    let (before, lent) = (runtime::stats(), AtomicUsize::new(0));
    let stops = |stats: runtime::Stats| stats.prologue_preemptions + stats.deferred_preemptions;
    scope(|s| _ = s.go(|| (0..3000).for_each(|_| _ = (lent.fetch_add(1, SeqCst), yield_now()))));
    assert!(stops(runtime::stats() - before) < 100);
    tx.close();
}

/// Calls `work` with 160 MiB, of which parked goroutines' stacks have taken over 40.
fn beside_parked_stacks(work: impl FnOnce()) {
    const COUNT: usize = 12_000;
    runtime::set_gomaxprocs(1);
    let (_hoard, (tx, rx), parked) = (hoard(160), chan::<()>(0), AtomicUsize::new(0));
    scope(|s| {
        for _ in 0..COUNT {
            s.go(|| (parked.fetch_add(1, SeqCst), rx.recv()));
        }
        wait_until(|| parked.load(SeqCst) == COUNT);
        yield_now();
        assert!(runtime::memory().free < 120 << 20);
        work();
        tx.close();
    });
}

#[test]
fn a_large_block_gets_the_memory_of_parked_stacks() {
    beside_parked_stacks(|| drop(black_box(Vec::<u8>::with_capacity(125 << 20))));
}

#[test]
fn small_blocks_get_the_memory_of_parked_stacks() {
    let block = |_| black_box(Vec::<u8>::with_capacity(1024));
    beside_parked_stacks(|| drop((0..125 << 10).map(block).collect::<Vec<_>>()));
}

#[test]
fn dma_buffers_get_the_memory_of_parked_stacks() {
    // Each needs adjacent frames, which one page table that stays in use would deny to a single one.
    let create_buffer = |_| gokern::hw::DmaBuffer::new(64 << 10).unwrap();
    beside_parked_stacks(|| drop(Vec::from_iter((0..125 * 16).map(create_buffer))));
}

#[test]
fn a_growing_stack_gets_the_memory_of_parked_ones() {
    let large = gokern::Builder::new().stack_limit(1 << 30);
    beside_parked_stacks(|| large.go(|| descend(125 << 20, &|| ())).join());
}

#[test]
fn new_goroutines_get_the_memory_of_parked_stacks() {
    beside_parked_stacks(|| {
        // No slice ends meanwhile, which would let the scheduler pack.
        runtime::debug::set_threshold(Duration::from_secs(60));
        let start = |bytes: [u8; 16_000]| go(move || _ = black_box(&bytes));
        let all = Vec::from_iter((0..7500).map(|_| start(black_box([1; _]))));
        all.into_iter().for_each(|handle| handle.join());
    });
}

#[test]
fn a_block_that_grows_in_place_has_stacks_packed() {
    beside_parked_stacks(|| {
        let (mut block, before) = (Vec::<u8>::with_capacity(1 << 20), runtime::memory());
        let _ = block.try_reserve_exact(before.free - (8 << 20));
        assert!(runtime::memory().stacks < before.stacks);
    });
}

#[test]
fn stacks_that_were_too_deep_are_packed_once_they_are_not() {
    const COUNT: usize = 3500;
    let (_hoard, parked) = (hoard(160), AtomicUsize::new(0));
    let ((leave, deep), (end, shallow)) = (chan::<()>(0), chan::<()>(0));
    let fill = |bytes: usize| {
        Vec::from_iter((0..bytes / 4096).map(|_| black_box(Vec::<u8>::with_capacity(4096))))
    };
    scope(|s| {
        for _ in 0..COUNT {
            s.go(|| {
                with_frame::<2500>(0, || (parked.fetch_add(1, SeqCst), deep.recv()));
                (parked.fetch_add(1, SeqCst), shallow.recv())
            });
        }
        wait_until(|| parked.load(SeqCst) == COUNT);
        fill(runtime::memory().free - (10 << 20));
        leave.close();
        wait_until(|| parked.load(SeqCst) == 2 * COUNT);
        assert_eq!(fill(120 << 20).len(), 120 << 8);
        end.close();
    });
}

#[test]
fn idle_stacks_are_freed_before_memory_runs_out() {
    runtime::set_gomaxprocs(1);
    // So that the next one is not part of a batch.
    free_idle_stacks();
    let _most = hoard(16);
    let mut rest = Vec::with_capacity(4096);
    go(|| descend(1800 << 10, &|| ())).join();
    let before = runtime::memory().stacks;
    while runtime::memory().stacks > before - (1 << 20) {
        assert!(runtime::memory().free > 1 << 20);
        rest.push(black_box(Vec::<u8>::with_capacity(4096)));
    }
}
