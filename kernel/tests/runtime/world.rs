use crate::support::{Spinners, in_parallel, ms, work_for};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use gokern::prelude::*;

#[test]
fn nothing_moves_in_a_pause_and_all_resume_after() {
    let spinners = Spinners::new(runtime::num_cpu());
    for _ in 0..3 {
        spinners.wait_for_progress();
        runtime::stop_the_world(|| {
            let before = spinners.counts();
            work_for(ms(15));
            assert_eq!(spinners.counts(), before);
        });
    }
    spinners.wait_for_progress();
}

#[test]
fn a_sleeper_on_an_idle_core_waits_for_the_pause_to_end() {
    let wakes = AtomicUsize::new(0);
    scope(|s| {
        for _ in 0..8 {
            s.go(|| (0..10).for_each(|_| _ = (sleep(ms(1)), wakes.fetch_add(1, SeqCst))));
        }
        sleep(ms(2));
        runtime::stop_the_world(|| {
            let before = wakes.load(SeqCst);
            work_for(ms(20));
            assert_eq!(wakes.load(SeqCst), before);
        });
    });
    assert_eq!(wakes.into_inner(), 80);
}

#[test]
fn competing_pauses_never_overlap() {
    let (is_paused, before) = (AtomicBool::new(false), runtime::stats());
    in_parallel(2, |_| {
        for _ in 0..1000 {
            runtime::stop_the_world(|| {
                assert!(!is_paused.swap(true, SeqCst));
                runtime::stop_the_world(|| drop(vec![0_u8; 100]));
                is_paused.store(false, SeqCst);
            });
        }
    });
    assert_eq!((runtime::stats() - before).pauses, 2000);
}

#[test]
fn a_goroutine_that_never_stops_pausing_lets_another_have_a_turn() {
    let is_done = AtomicBool::new(false);
    in_parallel(3, |number| match number {
        0 => {
            (0..5).for_each(|_| runtime::stop_the_world(|| ()));
            is_done.store(true, SeqCst);
        }
        _ => while !runtime::stop_the_world(|| is_done.load(SeqCst)) {},
    });
}

#[test]
fn printing_works_in_a_pause_though_a_stopped_goroutine_was_printing() {
    let (pauses, before) = (AtomicUsize::new(0), runtime::stats());
    in_parallel(2, |number| {
        while pauses.load(SeqCst) < 10 {
            match number {
                0 => runtime::stop_the_world(|| println!("pause {}", pauses.fetch_add(1, SeqCst))),
                _ => println!("{:-<100}", ""),
            }
        }
    });
    assert_eq!((runtime::stats() - before).pauses, 10);
}
