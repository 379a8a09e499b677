//! An error about a file gives its path, and an error from a command gives its arguments.

use crate::harness::{Program, gokern, root, run};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

#[test]
fn a_file_that_cannot_be_booted_is_named() {
    run(&mut gokern(["boot", "README.md"])).fails_with(125, &["README.md is not an ELF file"]);
    run(&mut gokern(["boot", "/bin/sh"]))
        .fails_with(125, &["cannot link /bin/sh", "not built by gokern"]);
}

#[test]
fn a_missing_temporary_directory_is_named() {
    // The first run builds the example, for which cargo needs a temporary directory too.
    run(&mut gokern(["inspect", "empty_loop"])).succeeds();
    run(gokern(["run", "empty_loop"]).env("TMPDIR", "/no/such/directory"))
        .fails_with(125, &["cannot create a temporary file in /no/such/directory"]);
}

#[test]
fn a_deleted_current_directory_is_reported() {
    let parent = TempDir::new().unwrap();
    let script = r#"mkdir deleted && cd deleted && rmdir ../deleted && exec "$0" run"#;
    let mut shell = Command::new("sh");
    run(shell.args(["-c", script, env!("CARGO_BIN_EXE_gokern")]).current_dir(&parent))
        .fails_with(125, &["cannot get the current directory: No such file"]);
}

#[test]
fn a_failed_cargo_command_is_given_with_its_arguments() {
    let package = TempDir::new().unwrap();
    fs::write(package.path().join("Cargo.toml"), "[package").unwrap();
    run(gokern(["run"]).current_dir(&package))
        .fails_with(125, &["`cargo metadata ", "--no-deps` failed (exit status: 101)", "[package"]);
    run(gokern(["test", "--test", "absent"]).current_dir(root()))
        .fails_with(125, &["`cargo test ", "--test=absent", "` failed (exit status: 101)"]);
}

#[test]
fn a_failed_rustc_command_is_given_with_its_file() {
    let program = Program::new("fn main() { undefined() }");
    let expected = format!("`rustc {}` failed (exit status: 1)", program.path.display());
    program.run(&[]).fails_with(125, &["error[E0425]", &expected]);
}

#[test]
fn a_failed_qemu_command_is_given_with_its_arguments() {
    run(&mut gokern(["run", "empty_loop", "--qemu-arg=-undefined"]))
        .fails_with(125, &["QEMU ended", "qemu-system-x86_64 -nodefaults", "-undefined"]);
}
