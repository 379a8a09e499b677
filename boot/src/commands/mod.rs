//! What each command does. All return the exit status.

mod boot;
mod image;
mod inspect;
mod new;
mod run;
mod test;

use crate::cli::Command;
use crate::project::Project;
use crate::{machine, subprocess};
use anyhow::{Context, Result};
use std::io::{self, Write};
use std::process::Stdio;

pub fn run(command: Command) -> Result<u8> {
    match command {
        Command::Run(args) => run::run(args),
        Command::Test(args) => test::run(args),
        Command::New(args) => new::run(args),
        Command::Boot(args) => boot::run(args),
        Command::Image(args) => image::run(args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Cargo { args } => {
            let mut cargo = Project::find_current()?.create_cargo_command(&args[0])?;
            subprocess::exec(cargo.args(&args[1..]).stdin(Stdio::inherit()))?
        }
    }
}

/// Writes to standard output.
fn print(bytes: &[u8]) -> Result<()> {
    pass_on(bytes, io::stdout()).context("cannot write to standard output")
}

/// Writes at once, and dies as other commands do if the reader has gone.
fn pass_on(bytes: &[u8], mut stream: impl Write) -> io::Result<()> {
    let written = stream.write_all(bytes).and_then(|()| stream.flush());
    if written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        machine::die_of(signal_hook::consts::SIGPIPE);
    }
    written
}
