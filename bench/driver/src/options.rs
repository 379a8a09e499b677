//! The command line.

use crate::conditions::{Measure, System};
use bench_catalog::{WORKLOADS, Workload};
use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};
use std::path::PathBuf;

/// Boots gokern, Go and Tokio in the same QEMU in turn, and compares them.
#[derive(Parser)]
#[command(bin_name = "./qemu-run.sh bench")]
pub struct Options {
    /// Workloads or groups [default: all]
    #[arg(value_name = "NAME", value_parser = names())]
    names: Vec<String>,
    /// Who takes part
    #[arg(long, value_delimiter = ',', default_value = "gokern,go,tokio")]
    pub systems: Vec<System>,
    /// How the groups throughput and wide are measured
    #[arg(long, value_delimiter = ',', default_value = "1p,2p,instructions,growth")]
    pub measures: Vec<Measure>,
    /// Multiplies every workload's size, and the machine's memory
    #[arg(long, default_value = "1", value_parser = scale)]
    pub scale: f64,
    /// Boots of each system, for each measure of time
    #[arg(long, default_value = "2", value_parser = value_parser!(u8).range(1..))]
    pub boots: u8,
    /// Rounds of each workload in a boot
    #[arg(long, default_value = "3", value_parser = value_parser!(u8).range(1..))]
    pub rounds: u8,
    /// Hardware virtualisation or emulation; instructions are always counted in emulation
    #[arg(long, default_value = "auto", value_parser = ["auto", "kvm", "tcg"])]
    pub accel: String,
    /// The peers' kernel [default: Debian's cloud kernel]
    #[arg(long, value_name = "VMLINUZ")]
    pub linux: Option<PathBuf>,
    /// Put the tables and the chart of a whole run into docs/
    #[arg(long, conflicts_with_all = ["names", "systems", "measures", "scale"])]
    pub publish: bool,
}

impl Options {
    pub fn from_command_line() -> Self {
        let mut options = Self::parse();
        options.systems.sort();
        options.systems.dedup();
        options
    }

    pub fn wants(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|wanted| wanted == name)
    }

    pub fn workloads(&self) -> impl Iterator<Item = &'static Workload> {
        WORKLOADS.iter().filter(|it| self.wants(it.name) || self.wants(it.group.name()))
    }
}

fn names() -> PossibleValuesParser {
    let mut names: Vec<_> = WORKLOADS.iter().map(|workload| workload.group.name()).collect();
    names.dedup();
    names.extend(WORKLOADS.iter().map(|workload| workload.name).chain(["http", "boot", "edit"]));
    names.into()
}

fn scale(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale));
    scale.ok_or("expected a number from 0.001 to 100")
}
