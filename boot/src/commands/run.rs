//! `gokern run`.

use crate::cli::Run;
use crate::machine::{Options, Progress, Session};
use crate::program::{self, Executable};
use crate::{link, output};
use anyhow::{Context, Result};
use gokern_abi::serial::Stream;
use gokern_abi::status::TIMED_OUT;

pub fn run(Run { target, environment, machine, args }: Run) -> Result<u8> {
    let env = environment.with_inherited()?;
    let executable = program::build(target.program.as_deref(), target.debug)?;
    machine.record(|| boot(executable, &env, args, &machine))
}

/// Links and boots a program, passing on its output.
pub fn boot(
    executable: Executable,
    env: &[String],
    mut args: Vec<String>,
    machine: &Options,
) -> Result<u8> {
    let linked = link::link(&executable.path)?;
    args.insert(0, executable.name.clone());
    // Its temporary files go now, since a signal runs no destructor.
    drop(executable);
    let mut session = Session::boot(&linked, env, &args, machine)?;
    loop {
        match session.next()? {
            Progress::Text(Stream::Stdout, text) => super::print(&text)?,
            Progress::Text(_, text) => super::pass_on(&text, std::io::stderr())
                .context("cannot write to standard error")?,
            Progress::Exited(status) => return Ok(status),
            Progress::TimedOut => {
                let timeout = machine.timeout.unwrap_or_default();
                output::note(format_args!("timed out after {timeout:?}"));
                return Ok(TIMED_OUT);
            }
        }
    }
}
