//! Stuck programs, and `schedtrace`.

use super::{AWKWARD, AWKWARD_SOURCE, ONE_CORE};
use crate::harness::{Outcome, Program, Running};
use rustix::process::Signal;

/// Presses Ctrl-\ once the program has printed "stuck".
fn quit(program: &Program, options: &[&str]) -> Outcome {
    let mut running = Running::start(&mut program.command(options));
    running.wait_for("stuck").signal_group(Signal::QUIT).finish()
}

#[test]
fn a_dump_says_where_each_running_goroutine_is_and_what_keeps_it_there() {
    let program = Program::new(
        r#"use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
        static STUCK: AtomicUsize = AtomicUsize::new(0);
        fn stick() -> ! { if STUCK.fetch_add(1, SeqCst) == 2 { println!("stuck") } loop {} }
        fn main() {
            let on = |p| gokern::Builder::new().pin(p);
            on(1).go(|| { unsafe { core::arch::asm!("nop; cli") }; stick() });
            on(2).go(|| runtime::no_preempt(|| stick()));
            on(0).go(|| { unsafe { core::arch::asm!("cli") }; stick() }).join();
        }"#,
    );
    let outcome = quit(&program, &["--smp", "3"]).fails_with(2, &["SIGQUIT"]);
    let errors = outcome.errors();
    let masked = "interrupts are masked";
    for (p, why, line) in [(0, masked, 10), (1, masked, 8), (2, "inside no_preempt", 9)] {
        let last = errors.rsplit("\n\n").find(|it| it.contains(&format!("[running on P {p},")));
        let tells = |it: &str| it.contains(why) && it.contains(&format!("program.rs:{line}\n"));
        assert!(last.is_some_and(tells), "P {p}\n{outcome}");
    }
    outcome.fails_with(2, &["goroutine 1 \"main\" [", "program.rs:10\n"]);
}

#[test]
fn a_program_can_dump_a_spinner_that_holds_up_the_world() {
    let program = Program::new(
        r#"fn main() {
            let on = |p| gokern::Builder::new().pin(p);
            on(0).go(move || {
                let (started, has_started) = chan(1);
                on(1).go(move || { started.send(()).unwrap(); loop {} });
                has_started.recv().unwrap();
                on(1).go(|| ());
                let mut dump = String::new();
                while !dump.contains("asyncpreemptoff") { sleep(Duration::from_millis(20)); dump = runtime::dump_goroutines() }
                println!("{dump}\ndone");
            }).join();
        }"#,
    );
    let outcome =
        program.run(&["--smp", "2", "--env", "GODEBUG=asyncpreemptoff=1"]).ends_with("done");
    for text in
        ["asked for this dump", "[running on P 1, ", "program.rs:7\n", "[runnable, not started]"]
    {
        assert!(outcome.text().contains(text), "{text}\n{outcome}");
    }
}

#[test]
fn a_dump_gives_states_and_waiting_times() {
    let program = Program::new(&format!(
        r#"fn main() {{
            let (tx, rx) = chan::<()>(0);
            gokern::Builder::new().name({AWKWARD_SOURCE}).go(|| select! {{}});
            go(move || rx.recv());
            sleep(Duration::from_millis(700));
            go(|| sleep(Duration::MAX));
            sleep(Duration::from_millis(300));
            tx.send(()).unwrap();
            print!("{{}}", runtime::dump_goroutines());
        }}"#
    ));
    let outcome = program.run(&ONE_CORE).succeeds();
    let named = format!("goroutine 2 {AWKWARD:?} [select (no cases), 1000 ms]");
    for text in [&named, "goroutine 3 [runnable, woken, 1000 ms]", "goroutine 4 [sleep, 300 ms]"] {
        assert!(outcome.text().contains(text), "{text}\n{outcome}");
    }
}

fn a_crowd_makes_a_short_dump(count: usize, memory: &str) {
    let program = Program::new(&format!(
        r#"#[inline(never)]
        fn wait_here(rx: Receiver<()>) {{ black_box(rx.recv().is_ok()); }}
        fn main() {{
            let (_tx, rx) = chan(0);
            for _ in 0..{count} {{ let rx = rx.clone(); go(move || wait_here(rx)); yield_now() }}
            let before = runtime::memory().stacks;
            assert!(before < {count} * 4096, "most are packed");
            let dump = runtime::dump_goroutines();
            assert!(runtime::memory().stacks < before + (64 << 10));
            println!("{{dump}}done");
        }}"#
    ));
    let outcome = program.run(&["--smp", "1", "--mem", memory]).ends_with("done");
    let (text, group) =
        (outcome.text(), format!("goroutine 2 and {} more [chan receive, ", count - 1));
    assert!(
        text.contains(&group) && text.contains("main::wait_here\n") && text.len() < 2000,
        "{outcome}"
    );
}

#[test]
fn packed_stacks_are_grouped_and_stay_packed() {
    a_crowd_makes_a_short_dump(20_000, "64M");
}

#[test]
#[ignore = "slow"]
fn a_million_goroutines_make_a_short_dump() {
    a_crowd_makes_a_short_dump(1_000_000, "1G");
}

#[test]
fn dumps_taken_while_other_cores_switch_count_every_goroutine() {
    let program = Program::new(
        r#"fn main() {
            for _ in 0..10 {
                let ((tx, rx), (back, reply)) = (chan(0), chan(0));
                go(move || loop { tx.send(vec![0u8; 100]).unwrap(); reply.recv().unwrap() });
                go(move || for _ in rx.iter() { back.send(()).unwrap(); yield_now() });
            }
            let count = |dump: String| -> usize {
                let more = |line: &str| line.split_once(" and ")?.1.split_once(" more")?.0.parse().ok();
                dump.lines().filter(|line| line.starts_with("goroutine ")).map(|line| 1 + more(line).unwrap_or(0)).sum()
            };
            let counts: Vec<_> = (0..20).map(|_| { yield_now(); count(runtime::dump_goroutines()) }).collect();
            println!("{counts:?}");
        }"#,
    );
    program.run(&["--smp", "3"]).ends_with(&format!("{:?}", [21; 20]));
}

#[test]
fn a_dump_gets_through_while_output_pours() {
    let program = Program::new(
        r#"fn main() { go(|| loop { println!("more") }); loop { println!("stuck") } }"#,
    );
    quit(&program, &["--smp", "2"]).fails_with(2, &["SIGQUIT", "goroutine 1", "program.rs:3"]);
}

#[test]
#[ignore = "waits for a timeout that any host boots within"]
fn a_timeout_prints_the_dump() {
    let program = Program::new("fn main() { go(|| loop {}); sleep(Duration::from_millis(1)) }");
    let report =
        ["goroutine 2 [running on P 0", "asyncpreemptoff=1", "[sleep, ", "timed out after 20s"];
    program
        .run(&["--smp=1", "--icount", "--timeout=20", "--env", "GODEBUG=asyncpreemptoff=1"])
        .fails_with(124, &report);
}

#[test]
fn schedtrace_prints_in_gos_form_through_a_hang() {
    let program = Program::new(
        "fn main() {
            sleep(Duration::from_millis(15));
            (0..3).for_each(|_| drop(go(|| ())));
            let start = Instant::now();
            runtime::no_preempt(|| while start.elapsed() < Duration::from_millis(10) {});
        }",
    );
    let lines = [
        "SCHED 0ms: gomaxprocs=1 ",
        "SCHED 10ms: gomaxprocs=1 idleprocs=1 threads=1 ",
        "SCHED 20ms: gomaxprocs=1 idleprocs=0 threads=1 spinningthreads=0 needspinning=0 idlethreads=0 runqueue=0 [3]\n",
    ];
    program
        .run(&[&ONE_CORE[..], &["--env", "GODEBUG=schedtrace=10"]].concat())
        .succeeds_with(&lines);
}
