//! The timer, and a preemption behind it, at every instruction of the kernel's hot paths.
//! It needs `--smp 1 --icount`, where the timer is exact.

#![no_std]

extern crate alloc;

mod collector;
#[path = "../support/gates.rs"]
mod gates;
mod probe;
mod sweeper;

use core::arch::asm;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};
use gokern::Builder;
use gokern::prelude::*;
use gokern::runtime::debug;
use sweeper::sweep;
use x86_64::instructions::interrupts;

#[path = "../../examples/common/register_file.rs"]
mod register_file;
use register_file::{RegisterFile, Vectors};

/// An intruder that changes every register.
fn scribbler() -> impl Fn() + Sync {
    let loaded = RegisterFile::random(1, Vectors::widest());
    move || assert_eq!(loaded.hold_for(1), loaded)
}

/// Runs `$code` with values in the scratch registers and the carry set, and checks them.
macro_rules! keeping_registers {
    ($code:literal) => {{
        let (mut r, mut x, carry): ([u64; 8], [f64; 2], u8);
        (r, x) = ([1, 2, 3, 4, 5, 6, 7, 8], [0.5, 1.5]);
        // SAFETY: the code is a stop, which preserves everything.
        unsafe {
            asm!(
                "stc", $code, "setc r11b",
                inout("rax") r[0], inout("rcx") r[1], inout("rdx") r[2], inout("rsi") r[3],
                inout("rdi") r[4], inout("r8") r[5], inout("r9") r[6], inout("r10") r[7],
                inout("xmm0") x[0], inout("xmm15") x[1], out("r11b") carry,
            );
        }
        assert_eq!((r, x, carry), ([1, 2, 3, 4, 5, 6, 7, 8], [0.5, 1.5], 1));
    }};
}

/// Calls `body` with a function that wakes an urgent goroutine, and so makes a request.
fn with_rival(body: impl FnOnce(&dyn Fn())) {
    let (wake, woken) = chan(1);
    let rival = Builder::new().urgent().go(move || woken.iter().count());
    let mut wakes = core::cell::Cell::new(0);
    body(&|| (wakes.update(|count| count + 1), wake.send(()).unwrap()).1);
    drop(wake);
    assert_eq!(rival.join(), *wakes.get_mut());
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn switch() {
    let (turns, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    scope(|s| {
        s.go(|| {
            while !is_over.load(SeqCst) {
                turns.fetch_add(1, SeqCst);
                yield_now();
            }
        });
        sweep(scribbler(), |trial| {
            let before = turns.load(SeqCst);
            trial.expose(yield_now);
            assert!(turns.load(SeqCst) > before);
        });
        is_over.store(true, SeqCst);
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn spawn_and_join() {
    sweep(
        || assert_eq!(go(|| 1).join(), 1),
        |trial| trial.expose(|| assert_eq!(go(|| 2).join(), 2)),
    );
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn async_preempt() {
    with_rival(|request| {
        sweep(scribbler(), |trial| {
            let before = runtime::stats();
            trial.expose(|| {
                interrupts::disable();
                request();
                debug::signal(0);
                keeping_registers!("sti; nop");
            });
            assert_ne!((runtime::stats() - before).async_preemptions, 0);
        });
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn deferred_preempt() {
    with_rival(|request| sweep(scribbler(), |trial| trial.expose(|| runtime::no_preempt(request))));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn morestack() {
    sweep(scribbler(), |trial| trial.expose(|| keeping_registers!("call gokern_morestack")));
}

#[inline(never)]
fn descend(depth: u64) {
    let locals = [depth; 32];
    black_box(&locals);
    if depth != 0 {
        descend(depth - 1);
    }
    assert_eq!(*black_box(&locals), [depth; 32]);
}

/// Exposes a descent of more than a page, on a stack that has never grown.
fn sweep_growth(descent: fn()) {
    sweep(scribbler(), |trial| {
        let grow = || {
            trial.expose(descent);
            // A stack this large is not used again.
            descend(64);
        };
        scope(|s| _ = s.go(grow));
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn morestack_growing_a_stack() {
    sweep_growth(|| descend(15));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn morestack_growing_a_stack_under_no_preempt() {
    sweep_growth(|| runtime::no_preempt(|| descend(15)));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn morestack_poisoned_under_no_preempt() {
    // SAFETY: it sets the bit of the guard that sysmon would.
    let poison = || unsafe { asm!("bts qword ptr gs:[0], 47") };
    sweep(scribbler(), |trial| trial.expose(|| runtime::no_preempt(|| (poison(), descend(0)).1)));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn allocator() {
    // The intruder keeps its block for a turn, so one that both were given would show.
    let kept = sync::Mutex::new(Box::new([1_u64; 4]));
    let trade =
        || assert_eq!(*core::mem::replace(&mut *kept.lock(), black_box(Box::new([1; 4]))), [1; 4]);
    sweep(trade, |trial| trial.expose(|| assert_eq!(*black_box(Box::new([2_u64; 4])), [2; 4])));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn channel_hand_off() {
    let ((ask, asked), (answer, answered)) = (chan::<u64>(0), chan(0));
    let (sent, received) = (AtomicU64::new(0), AtomicU64::new(0));
    let echo =
        go(move || asked.iter().filter(|&number| number != 0).try_for_each(|it| answer.send(it)));
    // The intruder competes for the waiting receiver, and sends what needs no answer.
    sweep(
        || ask.send(0).unwrap(),
        |trial| {
            trial.expose(|| {
                ask.send(sent.fetch_add(1, SeqCst) + 1).unwrap();
                assert_eq!(answered.recv(), Ok(received.fetch_add(1, SeqCst) + 1));
            });
        },
    );
    drop(ask);
    echo.join().unwrap();
}
