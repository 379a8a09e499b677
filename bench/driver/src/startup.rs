//! The wait for a program's first line, in milliseconds.

use crate::batch::Batch;
use crate::conditions::{Mode, System};
use crate::guest::Guest;
use crate::options::Options;
use crate::programs::Programs;
use crate::results::Results;
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

pub const FROM_KERNEL_ENTRY: &str = "boot, from kernel entry";
pub const FROM_QEMU_START: &str = "boot, from QEMU's start";
pub const FROM_EDIT: &str = "edit, then `gokern run`";

/// Covers a first build of the kernel.
const PATIENCE: Duration = Duration::from_mins(10);

pub fn measure(programs: &Programs, options: &Options, results: &mut Results) -> Result<()> {
    let mut record = |system: System, name, duration: Duration| {
        eprintln!("{}: {name}: {duration:.1?}", system.name());
        let millis = [duration.as_secs_f64() * 1000.0].into_iter().collect();
        results.add(system, Mode::TwoPs, name, &millis);
    };
    if options.wants("boot") {
        let systems = options.systems.iter().filter(|&&system| system != System::Tokio);
        for &system in (0..options.rounds).flat_map(|_| systems.clone()) {
            let nothing = Batch { system, mode: Mode::TwoPs, workloads: Vec::new() };
            let booted = nothing.boot(programs, options)?;
            record(system, FROM_QEMU_START, booted.since_qemu_started);
            if system == System::Gokern {
                record(system, FROM_KERNEL_ENTRY, since_kernel_entry(&booted.greeting)?);
            }
        }
    }
    if options.wants("edit") && options.systems.contains(&System::Gokern) {
        // The first run may have to build the kernel.
        edit_and_run(programs, options, 0)?;
        for edit in 1..=options.rounds {
            record(System::Gokern, FROM_EDIT, edit_and_run(programs, options, edit)?);
        }
    }
    Ok(())
}

/// Reads an `Instant` as gokern prints it.
fn since_kernel_entry(instant: &str) -> Result<Duration> {
    let duration = instant.strip_prefix("Instant(boot + ").and_then(|it| it.strip_suffix(')'));
    Ok(humantime::parse_duration(duration.with_context(|| format!("cannot read {instant:?}"))?)?)
}

fn edit_and_run(programs: &Programs, options: &Options, edit: u8) -> Result<Duration> {
    let (file, line) = (tempfile::NamedTempFile::with_suffix(".rs")?, format!("edit {edit}"));
    let main = format!("fn main() {{ go(|| println!({line:?})).join() }}");
    fs_err::write(&file, format!("#![no_std]\nuse gokern::prelude::*;\n{main}\n"))?;
    let mut command = programs.gokern("run");
    command.arg(file.path()).args(["--accel", &options.accel]);
    let start = Instant::now();
    let mut guest = Guest::start(command, PATIENCE)?;
    guest.read_until(&line).context("cannot run an edited file")?;
    Ok(start.elapsed())
}

#[test]
fn an_instant_is_read() {
    let read = since_kernel_entry("Instant(boot + 48.868258ms)").unwrap();
    assert_eq!(read, Duration::from_nanos(48_868_258));
}
