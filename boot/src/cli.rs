//! The command line.

use crate::machine::{Environment, Options};
use crate::output;
use crate::program::TOUR;
use clap::{Args, Parser, Subcommand};
use gokern_abi::status::NO_VERDICT;
use std::ffi::OsString;
use std::path::PathBuf;

/// Goroutines on bare metal. With no command, boots the tour.
#[derive(Parser)]
#[command(name = "gokern", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build a program and boot it in QEMU
    Run(Run),
    /// Boot this package's #[test] functions
    Test(Test),
    /// Write a disk image that boots from a USB stick, under BIOS and UEFI
    Image(Image),
    /// Make a package that runs and has a passing test
    New(New),
    /// Show a program's prologue checks and safe-point table
    Inspect(Inspect),
    /// Boot a program or test that cargo built; a package's `cargo run` calls this
    Boot(Boot),
    /// Run cargo for the kernel's target, as in `gokern cargo clippy`
    Cargo {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
}

#[derive(Args)]
pub struct Target {
    /// A .rs file, a package's directory, or a binary's or example's name [default: the package in this directory]
    pub program: Option<PathBuf>,
    /// Build with the dev profile: less optimised, with debug assertions
    #[arg(long)]
    pub debug: bool,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub environment: Environment,
    #[command(flatten)]
    pub machine: Options,
    /// The program's arguments
    #[arg(last = true)]
    pub args: Vec<String>,
}

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    pub options: TestOptions,
    /// Run only this file of tests/ (repeatable)
    #[arg(long = "test", value_name = "NAME")]
    pub targets: Vec<String>,
    /// Build with the dev profile: less optimised, with debug assertions
    #[arg(long)]
    pub debug: bool,
    #[command(flatten)]
    pub environment: Environment,
    #[command(flatten)]
    pub machine: Options,
}

/// The options of Rust's own test harness.
#[derive(Parser)]
#[command(name = "cargo test --", no_binary_name = true)]
pub struct TestOptions {
    /// Run only the tests whose names contain one of these
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Leave out the tests whose names contain this (repeatable)
    #[arg(long, value_name = "FILTER")]
    pub skip: Vec<String>,
    /// Match filters against whole names
    #[arg(long)]
    pub exact: bool,
    /// Run only #[ignore]d tests
    #[arg(long, conflicts_with = "include_ignored")]
    pub ignored: bool,
    /// Run #[ignore]d tests too
    #[arg(long)]
    pub include_ignored: bool,
    /// Fail a test that leaves a goroutine blocked for ever
    #[arg(long)]
    pub fail_on_leak: bool,
    /// Show the output of tests that pass
    #[arg(long, aliases = ["nocapture", "show-output"], overrides_with = "no_capture")]
    pub no_capture: bool,
    /// No effect; `cargo test -q` passes it
    #[arg(short, long, hide = true)]
    quiet: bool,
    /// No effect: tests run one at a time
    #[arg(long, hide = true)]
    test_threads: Option<usize>,
}

#[derive(Args)]
pub struct New {
    /// A directory that is new or empty
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// The package's name [default: from the directory's]
    #[arg(long)]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct Boot {
    /// The ELF file, then its arguments
    #[arg(value_name = "FILE", required = true, trailing_var_arg = true)]
    pub command: Vec<String>,
    #[command(flatten)]
    pub environment: Environment,
    #[command(flatten)]
    pub machine: Options,
}

#[derive(Args)]
pub struct Image {
    #[command(flatten)]
    pub target: Target,
    /// The file to write
    #[arg(short, long, value_name = "FILE", value_parser = output::file())]
    pub output: PathBuf,
    #[command(flatten)]
    pub environment: Environment,
    /// The program's arguments
    #[arg(last = true)]
    pub args: Vec<String>,
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    pub target: Target,
    /// Show the functions whose names contain this, instruction by instruction
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
}

pub fn parse(mut args: Vec<OsString>) -> Command {
    match args.get(1) {
        None => args.extend(["run", TOUR].map(OsString::from)),
        // By habit from `cargo test -- --nocapture`.
        Some(command) if command == "test" => args.retain(|arg| arg != "--"),
        Some(_) => {}
    }
    Cli::try_parse_from(args).unwrap_or_else(|error| exit_with(&error)).command
}

/// Parses what cargo passes to a test program.
pub fn parse_test_options(args: &[String]) -> TestOptions {
    TestOptions::try_parse_from(args).unwrap_or_else(|error| exit_with(&error))
}

/// A usage error exits with [`NO_VERDICT`], since 2 means that the program crashed.
fn exit_with(error: &clap::Error) -> ! {
    let _ = error.print();
    std::process::exit(if error.use_stderr() { NO_VERDICT.into() } else { 0 })
}
