//! How programs end, and what a crash report says.

use crate::harness::Program;

const MACHINES: [[&str; 4]; 3] = [
    ["--smp", "1", "--cpu", "max"],
    ["--smp", "2", "--cpu", "qemu64"],
    ["--smp", "4", "--cpu", "max"],
];

#[test]
fn a_panic_among_spinners_gives_one_full_report() {
    let program = Program::new(
        "#[inline(never)]
        fn parse(text: &str) -> u32 {
            black_box(text.parse().expect(\"a number\"))
        }
        fn main() {
            (0..4).for_each(|_| _ = go(|| loop {}));
            go(|| loop { println!(\"noise\") });
            let parser = gokern::Builder::new().name(\"the \\\"parser\\\"\");
            parser.go(|| black_box(parse(black_box(\"x\")))).join();
        }",
    );
    let report = [
        "panic: a number: ParseIntError",
        "program.rs:5:",
        "\ngoroutine ",
        r#" "the \"parser\"" [running]:"#,
        "::parse\n\t",
        "program.rs:5\n",
        "::main::{closure#",
        "program.rs:11\n",
        "created at ",
        "program.rs:11:",
    ];
    for machine in MACHINES {
        let outcome = program.run(&machine).fails_with(2, &report);
        assert!(outcome.text().lines().all(|line| line == "noise"), "{outcome}");
    }
}

#[test]
fn panics_on_every_core_at_once_give_one_report() {
    let program = Program::new(
        "use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
        static READY: AtomicUsize = AtomicUsize::new(0);
        fn fail() {
            READY.fetch_add(1, SeqCst);
            while READY.load(SeqCst) < 4 {}
            panic!(\"together\")
        }
        fn main() { (0..3).for_each(|_| _ = go(fail)); fail() }",
    );
    let outcome = program.run(&["--smp", "4"]).fails_with(2, &["panic: together"]);
    assert_eq!(outcome.errors().matches("[running]").count(), 1, "{outcome}");
}

#[test]
fn a_stack_overflow_names_the_goroutine_and_keeps_the_backtrace_short() {
    let program = Program::new(
        "fn dive(n: u64) -> u64 { if black_box(true) { black_box(dive(n + 1)) } else { n } }
        fn main() { gokern::Builder::new().name(\"diver\").go(|| dive(0)).join(); }",
    );
    for machine in MACHINES {
        let report =
            ["stack overflow", "\"diver\" [running]", "::dive\n", "frames elided", "created at"];
        let outcome = program.run(&machine).fails_with(2, &report);
        assert!(outcome.errors().lines().count() < 150, "{outcome}");
    }
}

#[test]
fn a_deadlock_lists_each_wait_once_the_last_sleep_is_over() {
    let program = Program::new(
        "fn main() {
            let ((tx, _rx), (_tx, rx)) = (chan(0), chan::<()>(0));
            go(move || tx.send(()));
            go(|| select! {});
            go(|| { sleep(Duration::from_millis(100)); println!(\"slept\") });
            let _ = rx.recv();
        }",
    );
    let report = [
        "all goroutines are asleep - deadlock!",
        "goroutine 1 \"main\" [chan receive]:\n<gokern::channel::ends::Receiver<()>>::recv\n",
        "program.rs:8\n",
    ];
    for machine in MACHINES {
        let outcome = program.run(&machine).fails_with(2, &report);
        let outcome = outcome.fails_with(2, &["[chan send]", "program.rs:5\n", "created at"]);
        let outcome = outcome.fails_with(2, &["[select (no cases)]", "program.rs:6"]);
        assert_eq!(outcome.text(), "slept\n");
    }
}

#[test]
fn main_can_return_while_others_run_and_block_and_lines_never_interleave() {
    let program = Program::new(
        "fn main() {
            let (_tx, rx) = chan::<()>(0);
            go(move || rx.recv());
            go(|| loop {});
            scope(|s| for letter in ['a', 'b', 'c', 'd'] {
                s.go(move || (0..40).for_each(|_| println!(\"{}{}\", String::from_iter([letter; 300]), letter)));
            });
            println!(\"done\");
        }",
    );
    for machine in MACHINES {
        let outcome = program
            .run(&[&machine[..], &["--env=GODEBUG=preemptus=100"]].concat())
            .ends_with("done");
        let is_whole = |line: &&str| *line == line[..1].repeat(301);
        assert_eq!(outcome.text().lines().filter(is_whole).count(), 160, "{outcome}");
    }
}

#[test]
fn rust_log_sets_the_level() {
    let program = Program::new("fn main() { gokern::log::debug!(\"detail\"); println!(\"done\") }");
    assert!(!program.run(&[]).ends_with("done").errors().contains("detail"));
    program.run(&["--env=RUST_LOG=Debug"]).succeeds_with(&["DEBUG", "detail"]);
    program.run(&["--env=RUST_LOG=loud"]).fails_with(125, &["RUST_LOG: expected"]);
}

#[test]
fn the_compiler_refuses_what_would_be_a_race_or_a_dangling_borrow() {
    let refused = [
        ("let cell = core::cell::Cell::new(0); scope(|s| { s.go(|| cell.set(1)); });", "E0277"),
        ("let pointer = core::ptr::null::<u8>(); go(move || { black_box(pointer); });", "E0277"),
        ("let (tx, _rx) = chan::<*const u8>(1); go(move || drop(tx));", "E0277"),
        ("let local = 1; go(|| black_box(&local).clone());", "E0373"),
        ("scope(|s| { let inner = 1; let borrow = &inner; s.go(move || *borrow); });", "E0597"),
        ("let mut handle = None; scope(|s| handle = Some(s.go(|| ())));", "E0521"),
        ("let mut n = 0; scope(|s| { s.go(|| n += 1); s.go(|| n += 1); });", "E0499"),
    ];
    for (body, error) in refused {
        Program::new(&format!("fn main() {{ {body} }}"))
            .run(&[])
            .fails_with(125, &[error, "program.rs:3"]);
    }
}

#[test]
fn waiting_for_a_stopped_goroutine_gets_a_warning() {
    let program = Program::new(
        "fn main() {
            let start = Instant::now();
            runtime::stop_the_world(|| while start.elapsed().as_millis() < 2100 {});
            println!(\"done\");
        }",
    );
    let warning = ["2 s inside no_preempt or stop_the_world", "goroutine 1", "program.rs:5"];
    program.run(&["--smp", "1", "--icount"]).ends_with("done").succeeds_with(&warning);
}
