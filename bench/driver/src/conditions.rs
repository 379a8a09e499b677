//! The systems that are compared, and the ways in which they are measured.

use bench_catalog::{Group, Workload};
use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum System {
    Gokern,
    Go,
    Tokio,
}

impl System {
    pub const ALL: [Self; 3] = [Self::Gokern, Self::Go, Self::Tokio];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gokern => "gokern",
            Self::Go => "Go",
            Self::Tokio => "Tokio",
        }
    }
}

/// What the user can ask for.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Measure {
    /// Time on 1 P
    #[value(name = "1p")]
    OneP,
    /// Time on 2 Ps
    #[value(name = "2p")]
    TwoPs,
    /// Instructions on one core
    Instructions,
    /// gokern's instructions for the wide group at ten times the size
    Growth,
}

/// The conditions of a boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    OneP,
    TwoPs,
    Instructions,
    /// Instructions, with `preemptus=100`.
    ShortSlices,
    /// Instructions in a first round, to compare with [`Self::Tenfold`]'s.
    Once,
    /// Instructions in a first round of ten times the size.
    Tenfold,
}

impl Mode {
    /// Those in which systems are compared.
    pub const COMPARED: [Self; 3] = [Self::OneP, Self::TwoPs, Self::Instructions];

    pub fn name(self) -> &'static str {
        match self {
            Self::OneP => "1 P",
            Self::TwoPs => "2 Ps",
            Self::Instructions => "instructions",
            Self::ShortSlices => "preemptus=100",
            Self::Once => "growth, size 1",
            Self::Tenfold => "growth, size 10",
        }
    }

    /// The only one for a workload that is not timed in rounds.
    pub fn of(workload: &Workload) -> Self {
        match workload.group {
            Group::Preemption if workload.name.starts_with("preempt-") => Self::ShortSlices,
            Group::Preemption => Self::Instructions,
            _ => Self::TwoPs,
        }
    }

    pub fn counts_instructions(self) -> bool {
        !matches!(self, Self::OneP | Self::TwoPs)
    }
}

/// What serves `http`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    Gokern,
    NetHttp,
    BareGo,
    Hyper,
}

impl Server {
    pub const ALL: [Self; 4] = [Self::Gokern, Self::NetHttp, Self::BareGo, Self::Hyper];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gokern => "gokern",
            Self::NetHttp => "Go, `net/http`",
            Self::BareGo => "Go, bare loop",
            Self::Hyper => "Tokio, hyper",
        }
    }

    pub fn system(self) -> System {
        match self {
            Self::Gokern => System::Gokern,
            Self::NetHttp | Self::BareGo => System::Go,
            Self::Hyper => System::Tokio,
        }
    }
}

/// What is measured of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    /// Requests a second, on so many cores and connections.
    Rate(u8, u32),
    /// The host's microseconds for each request on one core, spent running the guest,
    /// with so many connections.
    GuestTime(u32),
    /// The same, spent in QEMU's thread for the user network.
    NetworkTime(u32),
    /// The guest's, for each request, with so many connections.
    Instructions(u32),
    /// Microseconds for a request, beside spinning handlers.
    BusyLatency,
}
