//! `runtime::on_crash`.

use crate::harness::Program;

#[test]
fn hooks_run_alone_before_the_report_of_any_crash_and_not_on_exit() {
    let program = Program::new(
        r#"use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
        static BEATS: AtomicU64 = AtomicU64::new(0);
        fn recurse(depth: u64) -> u64 { if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { 0 } }
        fn main() {
            runtime::on_crash(|| eprintln!("older hook"));
            runtime::on_crash(|| {
                let (beats, start) = (BEATS.load(SeqCst), Instant::now());
                while start.elapsed() < Duration::from_millis(50) {}
                eprintln!("newer hook: {} beats", BEATS.load(SeqCst) - beats);
            });
            go(|| loop { BEATS.fetch_add(1, SeqCst); });
            while BEATS.load(SeqCst) == 0 {}
            match env::args().nth(1).unwrap().as_str() {
                "panic" => panic!("on purpose"),
                "overflow" => _ = black_box(recurse(0)),
                _ => println!("{}", recover(|| panic!("caught")).unwrap_err().message()),
            }
        }"#,
    );
    for (how, report) in [("panic", "panic: on purpose"), ("overflow", "stack overflow")] {
        program.run(&["--", how]).fails_with(2, &["newer hook: 0 beats", "older hook", report]);
    }
    let outcome = program.run(&["--", "return"]).ends_with("caught");
    assert!(!outcome.errors().contains("older hook"), "{outcome}");
}

#[test]
fn no_hook_can_lose_the_report_or_the_other_hooks() {
    let program = Program::new(
        r#"fn recurse(depth: u64) -> u64 { if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { 0 } }
        fn read(address: usize) { unsafe { (address as *const u8).read_volatile() }; }
        fn main() {
            runtime::on_crash(|| eprintln!("the last hook ran"));
            runtime::on_crash(|| runtime::exit(0));
            runtime::on_crash(|| _ = black_box(recurse(0)));
            runtime::on_crash(|| read(0x20));
            runtime::on_crash(|| panic!("in a hook"));
            runtime::on_crash(|| sleep(Duration::from_secs(5)));
            runtime::on_crash(|| loop {});
            let masked = || { unsafe { core::arch::asm!("cli") }; loop {} };
            runtime::on_crash(masked);
            runtime::on_crash(masked);
            read(0x10);
            println!("not reached");
        }"#,
    );
    let expected = [
        "a crash hook did not finish\nit was still running after 2 s",
        "a crash hook did not finish\nit was still running after 2 s",
        "a crash hook did not finish\nit was still running after 1 s",
        "a crash hook did not finish\nfatal error: blocking inside",
        "a crash hook did not finish\nfatal error: in a hook",
        "a crash hook did not finish\nfatal error: page fault reading address 0x20",
        "a crash hook did not finish\nfatal error: page fault writing",
        "a crash hook did not finish",
        "the last hook ran",
        "page fault reading address 0x10",
        "goroutine 1",
        "program.rs:16",
    ];
    program.run(&[]).fails_with(2, &expected);
}
