//! Runs `/peer` once for each line of `/jobs`, with that line's arguments. If there is a
//! list of `/modules`, it brings up the network first.
//!
//! It greets and gives its verdict as gokern does, so `gokern boot` can run Linux too.

mod network;

use gokern_abi::serial::{GREETING, exit_command};
use std::io::{self, Write};
use std::process::Command;

fn main() -> io::Result<()> {
    send(GREETING)?;
    let outcome = run_jobs().inspect_err(|error| println!("init: {error}"));
    send(&exit_command(outcome.is_err().into()))?;
    // Linux panics if its first process ends.
    loop {
        std::thread::park();
    }
}

fn run_jobs() -> io::Result<()> {
    if let Ok(modules) = std::fs::read_to_string("/modules") {
        network::start(&modules)?;
    }
    for job in std::fs::read_to_string("/jobs")?.lines() {
        let status = Command::new("/peer").args(job.split_whitespace()).status()?;
        if !status.success() {
            return Err(io::Error::other(format!("{job:?} ended with {status}")));
        }
    }
    Ok(())
}

fn send(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)?;
    io::stdout().flush()
}
