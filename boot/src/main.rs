//! The `gokern` command: builds a program, links it, and boots it in QEMU.

mod cache;
mod cli;
mod commands;
mod link;
mod machine;
mod output;
mod paths;
mod program;
mod project;
mod source;
mod subprocess;
mod toolchain;

use gokern_abi::status::NO_VERDICT;
use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    let outcome = toolchain::wrapper::run_if_called(&args[1..])
        .unwrap_or_else(|| commands::run(cli::parse(args)));
    ExitCode::from(outcome.unwrap_or_else(|error| {
        output::note(format_args!("{error:#}"));
        NO_VERDICT
    }))
}
