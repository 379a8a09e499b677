use crate::support::{Spinners, in_parallel, ms, wait_until, work_for};
use core::arch::asm;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use gokern::prelude::*;
use gokern::runtime::debug;
use gokern::unsafe_range;

#[path = "../../examples/common/register_file.rs"]
mod register_file;
use register_file::{RegisterFile, Vectors};

#[test]
fn a_sleeper_wakes_beside_an_empty_loop() {
    runtime::set_gomaxprocs(1);
    let spinner = Spinners::new(1);
    spinner.wait_for_progress();
    let before = runtime::stats();
    while (runtime::stats() - before).async_preemptions < 3 {
        sleep(ms(1));
    }
}

#[inline(never)]
fn is_turn_of(turn: &AtomicUsize, player: usize) -> bool {
    let load: fn(&AtomicUsize) -> usize = |turn| turn.load(SeqCst);
    black_box(load)(turn) % 2 == player
}

#[test]
fn prologue_checks_alone_keep_two_goroutines_alternating() {
    runtime::set_gomaxprocs(1);
    debug::set_async_preemption(false);
    let (turn, before) = (AtomicUsize::new(0), runtime::stats());
    in_parallel(2, |player| {
        for _ in 0..5 {
            while !is_turn_of(&turn, player) {}
            turn.fetch_add(1, SeqCst);
        }
    });
    let stats = runtime::stats() - before;
    // Not `signals`: a retiring core may only now get an IPI from before they were off.
    assert!(stats.prologue_preemptions >= 8 && stats.async_preemptions == 0, "{stats:?}");
}

#[test]
fn registers_survive_a_storm_of_stops() {
    let (vectors, before) = (Vectors::widest(), runtime::stats());
    let is_done = || (runtime::stats() - before).async_preemptions >= 40;
    in_parallel(runtime::num_cpu() + 3, |number| {
        let loaded = RegisterFile::random(number as u64, vectors);
        while !is_done() {
            assert_eq!(loaded.hold_for(300_000), loaded);
            if number == 0 {
                runtime::stop_the_world(|| ());
            }
        }
    });
}

#[test]
fn floating_point_settings_do_not_leak_between_goroutines() {
    runtime::set_gomaxprocs(1);
    let third = || black_box(1.0_f64) / black_box(3.0);
    let expected = third();
    let rounds_up = go(|| RegisterFile::random(2, Vectors::widest()).hold_for(30_000_000));
    while !rounds_up.is_finished() {
        yield_now();
        assert_eq!(third().to_bits(), expected.to_bits());
    }
}

#[test]
fn a_request_under_no_preempt_takes_effect_as_it_ends() {
    runtime::set_gomaxprocs(1);
    let has_run = Arc::new(AtomicBool::new(false));
    let (flag, before) = (has_run.clone(), runtime::stats());
    runtime::no_preempt(|| {
        go(move || flag.store(true, SeqCst));
        while (runtime::stats() - before).refused_lock < 3 {}
        assert!(!has_run.load(SeqCst));
    });
    assert!(has_run.load(SeqCst));
}

#[test]
fn nothing_else_runs_inside_an_unsafe_range() {
    static IS_INSIDE: AtomicU64 = AtomicU64::new(0);
    runtime::set_gomaxprocs(1);
    let before = runtime::stats();
    let is_done = move || (runtime::stats() - before).refused_unsafe_point >= 200;
    let worker = go(move || {
        while !is_done() {
            // SAFETY: it writes only the atomic, and counts a register down.
            unsafe {
                asm!(
                    unsafe_range!("mov qword ptr [{flag}], 1", "2: dec {turns:e}", "jnz 2b", "mov qword ptr [{flag}], 0"),
                    flag = in(reg) IS_INSIDE.as_ptr(),
                    turns = inout(reg) 1_000_000 => _,
                );
            }
        }
    });
    while !worker.is_finished() {
        yield_now();
        assert_eq!(IS_INSIDE.load(SeqCst), 0);
    }
}

#[test]
fn an_ipi_without_a_request_changes_nothing() {
    // With nothing else to run, sysmon makes no request.
    let before = runtime::stats();
    let loaded = RegisterFile::random(1, Vectors::widest());
    while (runtime::stats() - before).signals < 200 {
        (0..runtime::num_cpu()).for_each(debug::signal);
        assert_eq!(loaded.hold_for(1000), loaded);
    }
    assert_eq!((runtime::stats() - before).async_preemptions, 0);
}

#[test]
fn an_ipi_is_accepted_at_the_edge_of_a_mapped_page() {
    /// Spins with `rsp` just above each of eight pages that it has touched in turn.
    fn spin_at_edges(round: &AtomicU64) {
        // SAFETY: `rsp` moves a page at a time within the limit, and is restored.
        unsafe {
            asm!(
                "mov {saved}, rsp; and rsp, -4096",
                "2: sub rsp, 4096; mov [rsp], rax; mov rax, [{round}]",
                "3: cmp rax, [{round}]; je 3b",
                "cmp qword ptr [{round}], 8; jb 2b",
                "mov rsp, {saved}",
                saved = out(reg) _, round = in(reg) round, out("rax") _,
            );
        }
    }
    runtime::set_gomaxprocs(1);
    let (round, before) = (AtomicU64::new(0), runtime::stats());
    scope(|s| {
        let spinner = s.go(|| spin_at_edges(&round));
        while !spinner.is_finished() {
            yield_now();
            round.fetch_add(1, SeqCst);
        }
    });
    assert_eq!((runtime::stats() - before).refused_stack, 0);
}

#[test]
fn preemption_never_cuts_a_sleep_short() {
    let _spinners = Spinners::new(runtime::num_cpu());
    in_parallel(4, |_| {
        for _ in 0..3 {
            let start = Instant::now();
            sleep(ms(3));
            assert!(start.elapsed() >= ms(3));
            work_for(ms(2));
        }
    });
    wait_until(|| runtime::stats().async_preemptions > 0);
}
