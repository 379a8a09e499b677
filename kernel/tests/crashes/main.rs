//! Each way to end with a report and status 2. The reports' form is checked from the host.

#![no_std]

#[path = "../support/mod.rs"]
mod support;

use core::arch::asm;
use gokern::Builder;
use gokern::prelude::*;
use support::{Spinners, ms};

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) } else { depth }
}

#[test]
#[should_panic(expected = "stack overflow: the limit is 2097152 bytes")]
fn recover_does_not_catch_endless_recursion() {
    let _ = recover(|| recurse(0));
}

#[test]
#[should_panic(expected = "stack overflow")]
fn endless_recursion_with_preemption_off() {
    runtime::stop_the_world(|| recurse(0));
}

#[test]
#[should_panic(expected = "stack overflow: the limit is 32768 bytes")]
fn one_frame_past_the_limit() {
    Builder::new().stack_limit(32 << 10).go(|| black_box(&[black_box(1_u8); 16 << 20])[0]).join();
}

#[test]
#[should_panic(expected = "page fault writing address 0x8")]
fn a_null_pointer() {
    // SAFETY: none; the fault is the point.
    unsafe { asm!("mov [{}], rax", in(reg) 8_usize) };
}

#[test]
#[should_panic(expected = "general protection fault")]
fn a_wild_stack_pointer() {
    // SAFETY: none; the fault is the point.
    unsafe { asm!("mov rsp, {0}; mov rbp, {0}; mov rax, [{0}]", in(reg) 1_usize << 62) };
}

#[test]
#[should_panic(expected = "out of memory: cannot allocate")]
fn the_heap_runs_out() {
    loop {
        core::mem::forget(black_box(Vec::<u8>::with_capacity(100 << 10)));
    }
}

#[test]
#[should_panic(expected = "out of memory")]
fn stacks_run_out() {
    core::mem::forget(black_box(Vec::<u8>::with_capacity(runtime::memory().free - (64 << 20))));
    Builder::new().stack_limit(1 << 30).go(|| recurse(0)).join();
}

#[test]
#[should_panic(expected = "blocking inside no_preempt: sleep")]
fn blocking_inside_no_preempt() {
    runtime::no_preempt(|| sleep(ms(1)));
}

#[test]
#[should_panic(expected = "blocking inside stop_the_world: chan receive")]
fn blocking_inside_stop_the_world() {
    let (_tx, rx) = chan::<()>(0);
    let _ = recover(|| runtime::stop_the_world(|| rx.recv()));
}

#[test]
#[should_panic(expected = "panic while panicking: second")]
fn a_panic_while_panicking() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("second");
        }
    }
    let _ = recover(|| {
        let _bomb = Bomb;
        panic!("first");
    });
}

#[test]
#[should_panic(expected = "panic: elsewhere")]
fn recover_covers_only_its_own_goroutine() {
    let _spinners = Spinners::new(runtime::num_cpu());
    let _ = recover(|| go(|| panic!("elsewhere")).join());
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_select_with_no_live_case_blocks_for_ever() {
    let (_tx, rx) = chan::<()>(0);
    select! { recv(rx) -> _, if false => () }
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_ticker_that_nobody_reads_does_not_hide_a_deadlock() {
    let (_ticker, mutex) = (time::Ticker::new(ms(1)), sync::Mutex::new(()));
    let _twice = (mutex.lock(), mutex.lock());
}
