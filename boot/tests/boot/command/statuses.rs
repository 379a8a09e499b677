//! Every way that a run can end. The harness checks each time that no QEMU is left.

use crate::harness::{Program, Running};
use rustix::process::{Pid, Signal, kill_process};

fn endless() -> Program {
    Program::new(r#"fn main() { println!("up"); loop { sleep(Duration::from_secs(1)) } }"#)
}

#[test]
fn a_program_chooses_its_status() {
    let program = Program::new(
        r#"fn main() -> Result<(), core::num::ParseIntError> {
            let status = env::args().nth(1).unwrap().parse()?;
            go(move || runtime::exit(status)).join()
        }"#,
    );
    for status in [0, 124, 255] {
        let outcome = program.run(&["--", &status.to_string()]).fails_with(status, &[]);
        assert!(outcome.stdout.is_empty() && !outcome.errors().contains("gokern: t"), "{outcome}");
    }
    program.run(&["--", "x"]).fails_with(1, &["Error: ParseIntError"]);
}

#[test]
fn a_timeout_is_124_even_while_output_pours() {
    let program = Program::new(r#"fn main() { loop { println!("more") } }"#);
    program.run(&["--timeout", "1.5"]).fails_with(124, &["timed out after 1.5s"]);
}

#[test]
fn a_triple_fault_is_125() {
    let program = Program::new(
        r#"fn main() {
            println!("before");
            unsafe { core::arch::asm!("cli", "lidt [{}]", "ud2", in(reg) &[0u64; 2]) }
        }"#,
    );
    assert_eq!(program.run(&[]).fails_with(125, &["without a verdict"]).text(), "before\n");
}

#[test]
fn a_killed_qemu_is_125() {
    let program = endless();
    // On SIGTERM, QEMU itself exits with 0.
    for signal in [Signal::KILL, Signal::TERM] {
        let file = program.path.with_extension("pid");
        let mut command = program.command(&["--qemu-arg=-pidfile", "--qemu-arg"]);
        let mut running = Running::start(command.arg(&file));
        running.wait_for("up");
        let qemu = std::fs::read_to_string(file).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(qemu).unwrap(), signal).unwrap();
        running.finish().fails_with(125, &["without a verdict"]);
    }
}

#[test]
fn ctrl_c_and_its_kin_end_qemu_and_then_the_command() {
    let program = endless();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let outcome =
            Running::start(&mut program.command(&[])).wait_for("up").signal(signal).finish();
        assert_eq!(outcome.status, None, "it should die of the signal\n{outcome}");
    }
}

/// Of several, QEMU takes the first that works, and says nothing of the rest.
#[test]
fn an_accelerator_among_qemus_arguments_replaces_ours() {
    let options = ["--qemu-arg=-accel", "--qemu-arg=nonsense"];
    Program::new("fn main() {}").run(&options).fails_with(125, &["invalid accelerator nonsense"]);
}
