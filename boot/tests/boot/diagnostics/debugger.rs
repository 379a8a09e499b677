//! `--gdb`, with gdb.

use crate::harness::{Program, Running, run};
use std::process::Command;

#[test]
fn gdb_breaks_at_a_line_and_unwinds_through_async_preempt() {
    let program = Program::new(
        r#"#[inline(never)]
        fn spin() -> ! { loop {} }
        #[inline(never)]
        fn report(value: u32) {
            println!("value {value}");
        }
        fn main() {
            report(black_box(7));
            go(|| spin());
            sleep(Duration::from_millis(1));
            println!("done");
        }"#,
    );
    // On the host's clock, the sleep could be over before the spinner has run.
    let mut running = Running::start(&mut program.command(&["--smp", "1", "--icount", "--gdb"]));
    let attach = running.error_line_with("target remote 127.0.0.1:");
    let script = [
        "break program.rs:7",
        "continue",
        "backtrace",
        "delete",
        "rbreak async_preempt",
        "continue",
        "stepi 4",
        "backtrace",
        "delete",
        "detach",
    ];
    let script: String = script.iter().map(|line| format!(" -ex '{line}'")).collect();
    let gdb = run(Command::new("sh").arg("-c").arg(format!("{attach} -nx -batch{script} >&2")));
    let seen = ["main::report", "program.rs:7", "#1 ", "main::main", "program.rs:10"];
    let gdb = gdb.succeeds_with(&seen);
    gdb.succeeds_with(&[
        "#0 ",
        "async_preempt",
        "#1 ",
        "main::spin",
        "program.rs:4",
        "program.rs:11",
    ]);
    assert_eq!(running.finish().ends_with("done").text(), "value 7\ndone\n");
    assert!(!std::path::Path::new(attach.split(' ').nth(1).unwrap()).exists());
}
