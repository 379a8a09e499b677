//! Boots gokern, Go and Tokio in the same QEMU in turn, and compares them.

mod batch;
mod conditions;
mod fetch;
mod guest;
mod http;
mod linux;
mod options;
mod plan;
mod programs;
mod report;
mod results;
mod startup;

use anyhow::{Result, ensure};
use options::Options;
use programs::Programs;
use results::Results;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let (options, start) = (Options::from_command_line(), Instant::now());
    let programs = Programs::build(&options)?;
    let mut results = Results::default();
    let batches = plan::batches(&options);
    for (number, batch) in (1..).zip(&batches) {
        eprintln!("[boot {number}/{}, {:.0?}] {batch}", batches.len(), start.elapsed());
        batch.run(&programs, &options, &mut results)?;
    }
    http::measure(&programs, &options, &mut results);
    startup::measure(&programs, &options, &mut results)?;
    report::write(&results, &programs, &options)?;
    eprintln!("finished in {:.0?}", start.elapsed());
    ensure!(results.failures.is_empty(), "failed: {}", results.failures.join("; "));
    Ok(())
}

/// A path in gokern's checkout.
fn in_checkout(path: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    root.expect("this package is bench/driver").join(path)
}
