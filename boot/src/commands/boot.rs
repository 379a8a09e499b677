//! `gokern boot`: cargo's runner, for programs and tests that cargo has built.

use crate::cli::{self, Boot};
use crate::link;
use crate::program::Executable;
use anyhow::{Context, Result};

pub fn run(Boot { environment, machine, command }: Boot) -> Result<u8> {
    let env = environment.with_inherited()?;
    let (file, args) = command.split_first().context("name the program to boot")?;
    let executable = Executable::from_path(file.into());
    machine.record(|| {
        if link::is_test_program(&executable.path)? {
            super::test::run_program(&executable, &env, &cli::parse_test_options(args), &machine)
        } else {
            super::run::boot(executable, &env, args.to_vec(), &machine)
        }
    })
}
