use crate::support::{Spinners, free_idle_stacks, hoard, in_parallel, wait_until};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use gokern::Builder;
use gokern::prelude::*;
use gokern::runtime::debug;

/// Uses about `bytes` of stack, calls `at_bottom`, and checks every frame on the way up.
#[inline(never)]
pub fn descend(bytes: usize, at_bottom: &dyn Fn()) {
    #[inline(never)]
    fn frame(floor: usize, depth: u64, at_bottom: &dyn Fn()) {
        let locals = [depth; 16];
        if black_box(&locals).as_ptr().addr() > floor {
            frame(floor, depth + 1, at_bottom)
        } else {
            at_bottom()
        }
        assert_eq!(*black_box(&locals), [depth; 16]);
    }
    frame((&raw const bytes).addr() - bytes, 0, at_bottom);
}

#[test]
fn two_mebibytes_are_there_unasked_and_survive_a_pause() {
    in_parallel(3, |_| descend((2 << 20) - 2048, &|| runtime::stop_the_world(|| ())));
}

#[test]
fn a_larger_limit_costs_only_what_is_touched() {
    let before = runtime::memory().stacks;
    let used = move || runtime::memory().stacks.saturating_sub(before);
    let large = || Builder::new().stack_limit(1 << 30);
    assert!(large().go(used).join() < 64 << 10);
    large()
        .go(move || descend(40 << 20, &|| assert!((36 << 20..42 << 20).contains(&used()))))
        .join();
    wait_until(|| used() < 4 << 20);
}

#[test]
fn the_stack_grows_with_preemption_off() {
    go(|| runtime::no_preempt(|| descend(1 << 20, &|| ()))).join();
    go(|| runtime::stop_the_world(|| descend(1 << 20, &|| ()))).join();
}

#[test]
fn growth_with_preemption_off_takes_back_idle_stacks() {
    runtime::set_gomaxprocs(1);
    // So that the next one is not part of a batch.
    free_idle_stacks();
    let _most = hoard(8);
    let mut rest = Vec::with_capacity(4096);
    go(|| descend(1 << 20, &|| ())).join();
    let fill_and_grow = move || {
        while runtime::memory().free > 256 << 10 {
            // Unlike a block of the heap, this can use any scrap.
            rest.push(gokern::hw::DmaBuffer::new(4096).unwrap());
        }
        descend(512 << 10, &|| ());
    };
    go(|| runtime::no_preempt(fill_and_grow)).join();
}

#[test]
fn a_large_frame_yields_to_a_poisoned_guard_and_then_gets_its_stack() {
    #[inline(never)]
    fn large(fill: u8) -> bool {
        let frame = [fill; 64 << 10];
        black_box(&frame).iter().all(|&byte| byte == fill)
    }
    runtime::set_gomaxprocs(1);
    debug::set_async_preemption(false);
    let (has_run, before) = (AtomicBool::new(false), runtime::stats());
    scope(|s| {
        s.go(|| {
            s.go(|| has_run.store(true, SeqCst));
            // A call-free wait until the guard, which GS points at, has been poisoned.
            // SAFETY: it only reads.
            unsafe { core::arch::asm!("2: bt qword ptr gs:[0], 47", "jc 3f", "cmp byte ptr [{}], 0", "je 2b", "3:", in(reg) &has_run) };
            assert!(large(black_box(7)));
            assert!(has_run.load(SeqCst));
        });
    });
    assert!((runtime::stats() - before).prologue_preemptions >= 1);
}

#[test]
fn stack_memory_levels_off_over_waves_of_goroutines() {
    let wave = |_| {
        let gate = sync::WaitGroup::new();
        gate.add(300);
        in_parallel(300, |number| {
            descend(number % 8 * 6000, &|| {
                gate.done();
                gate.wait();
            });
        });
        runtime::memory().stacks
    };
    let first = (0..2).map(wave).max().unwrap();
    let later = (0..15).map(wave).max().unwrap();
    // A wave takes 9 MiB.
    assert!(later < first + (12 << 20), "{first} bytes became {later}");
}

#[test]
fn a_freed_stack_is_gone_from_every_core() {
    // A stale TLB entry would put one goroutine's frames in another's memory.
    let _spinners = Spinners::new(1);
    in_parallel(4, |number| {
        for _ in 0..25 {
            let pattern = vec![number as u8; 200 << 10];
            go(|| descend(300 << 10, &|| ())).join();
            assert!(pattern.iter().all(|&byte| byte == number as u8));
        }
    });
}
