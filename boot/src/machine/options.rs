//! The options that describe the machine, and how it is observed.

use super::{network, recording};
use crate::output;
use anyhow::Result;
use gokern_abi::settings::OBSERVERS;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const MIB: u64 = 1 << 20;
const MIN_MEMORY: u64 = 32 * MIB;

#[derive(clap::Args)]
#[command(next_help_heading = "Machine")]
pub struct Options {
    /// Cores [default: the host's, from 2 to 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub(super) smp: Option<u8>,
    /// Memory, such as 512M or 4G
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = mebibytes)]
    pub(super) mem: u64,
    /// A 64-bit CPU model, as `qemu-system-x86_64 -cpu help` lists them
    #[arg(long, value_name = "MODEL", default_value = "max")]
    pub(super) cpu: String,
    /// Boot under UEFI instead of BIOS
    #[arg(long)]
    pub(super) uefi: bool,
    /// Hardware virtualisation or emulation
    #[arg(long, default_value = "auto")]
    pub(super) accel: Accelerator,
    /// Make one instruction one nanosecond of guest time
    #[arg(long)]
    pub(super) icount: bool,
    /// Print every goroutine and stop with status 124, this long after boot
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Show the machine's screen in a window, whose keys are input too
    #[arg(long)]
    pub(super) display: bool,
    /// Write a trace of the scheduler, which Perfetto opens
    #[arg(long, value_name = "FILE", value_parser = output::file())]
    trace: Option<PathBuf>,
    /// Write a CPU profile, which `go tool pprof` reads
    #[arg(long, value_name = "FILE", value_parser = output::file())]
    pprof: Option<PathBuf>,
    /// Wait before `main` for gdb, and print the command that attaches it
    #[arg(long)]
    pub gdb: bool,
    #[command(flatten)]
    pub(super) network: network::Options,
    /// Pass ARG to QEMU as it is (repeatable)
    #[arg(long = "qemu-arg", value_name = "ARG", allow_hyphen_values = true)]
    pub(super) extra: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Accelerator {
    Auto,
    Kvm,
    Tcg,
}

/// A bare number is mebibytes, as in QEMU.
fn mebibytes(text: &str) -> Result<u64, String> {
    let units = parse_size::Config::new().with_binary().with_default_factor(MIB);
    let bytes = units.parse_size(text.trim()).map_err(|_| "expected a size such as 512M or 4G")?;
    let too_small = || format!("gokern needs at least {}M", MIN_MEMORY / MIB);
    (bytes >= MIN_MEMORY).then_some(bytes / MIB).ok_or_else(too_small)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}

impl Options {
    /// Runs `work`, and writes the trace and the profile of whatever it boots.
    pub fn record<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        recording::record(self.trace.as_deref(), self.pprof.as_deref(), work)
    }

    pub(super) fn is_recording(&self) -> bool {
        self.trace.is_some() || self.pprof.is_some()
    }

    /// The variables that tell the kernel how it is observed.
    pub(super) fn variables(&self) -> Vec<String> {
        let is_set = [self.trace.is_some(), self.pprof.is_some(), self.gdb];
        let set = OBSERVERS.iter().zip(is_set).filter(|&(_, is_set)| is_set);
        set.map(|(name, _)| format!("{name}=1")).collect()
    }
}
