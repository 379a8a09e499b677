//! `gokern test`: boots each test program, and again after every test that ends it.

/// Prints as `print!` does, but returns errors.
macro_rules! say {
    ($($text:tt)*) => { crate::commands::print(format!($($text)*).as_bytes())? };
}

mod suite;
mod verdict;

use crate::cli::{Test, TestOptions};
use crate::machine::{Options, Session};
use crate::program::{self, Executable};
use crate::{link, paths};
use anyhow::Result;
use gokern_abi::test_events::Selection;
use std::time::{Duration, Instant};
use suite::Suite;

pub fn run(Test { options, targets, debug, environment, machine }: Test) -> Result<u8> {
    let (env, here) = (environment.with_inherited()?, paths::get_current_directory()?);
    let executables = program::build_tests(&targets, debug)?;
    let run_one = |worst: u8, executable: Executable| {
        let source = executable.source.as_ref().unwrap_or(&executable.path);
        eprintln!("     Running {}", source.strip_prefix(&here).unwrap_or(source).display());
        let status = if link::is_test_program(&executable.path)? {
            run_program(&executable, &env, &options, &machine)?
        } else {
            // It has `harness = false`, and so a `main` of its own.
            super::run::boot(executable, &env, options.filters.clone(), &machine)?
        };
        Ok(worst.max(status))
    };
    machine.record(|| executables.into_iter().try_fold(0, run_one))
}

pub fn run_program(
    executable: &Executable,
    env: &[String],
    options: &TestOptions,
    machine: &Options,
) -> Result<u8> {
    let linked = link::link(&executable.path)?;
    let started = Instant::now();
    let mut suite =
        Suite::new(options.no_capture, machine.timeout.or(machine.gdb.then_some(Duration::MAX)));
    while !suite.is_finished() {
        let mut args = vec![executable.name.clone()];
        args.extend(selection(options, suite.done()).to_args());
        suite.follow(Session::boot(&linked, env, &args, machine)?)?;
    }
    suite.summarise(started.elapsed())
}

fn selection(options: &TestOptions, done: usize) -> Selection<'_> {
    Selection {
        filters: options.filters.iter().map(String::as_str).collect(),
        skips: options.skip.iter().map(String::as_str).collect(),
        exact: options.exact,
        run_ignored: options.include_ignored || options.ignored,
        only_ignored: options.ignored,
        fail_on_leak: options.fail_on_leak,
        done,
    }
}
