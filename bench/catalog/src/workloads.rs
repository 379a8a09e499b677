//! Every workload's name and size. `docs/benchmarks.md` says what each does.

use Group::{Collector, Latency, Memory, Preemption, Throughput, Wide};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Throughput,
    Wide,
    Latency,
    Memory,
    Collector,
    /// Has no peers, and is meant for `--icount` on one core.
    Preemption,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Throughput => "throughput",
            Wide => "wide",
            Latency => "latency",
            Memory => "memory",
            Collector => "collector",
            Preemption => "preemption",
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Workload {
    pub name: &'static str,
    pub group: Group,
    /// How many operations, goroutines or samples it has at scale 1.
    pub size: u64,
    /// The number of Ps, if that is part of the workload.
    pub procs: Option<usize>,
    /// Of its samples.
    pub unit: &'static str,
}

impl Workload {
    pub fn size_at(&self, scale: f64) -> u64 {
        ((self.size as f64 * scale + 0.5) as u64).max(1)
    }

    /// Whether a round gives one sample, the cost of an operation.
    pub fn is_timed_in_rounds(&self) -> bool {
        matches!(self.group, Throughput | Wide)
    }
}

const fn timed(group: Group, name: &'static str, size: u64) -> Workload {
    Workload { name, group, size, procs: None, unit: "ns" }
}

const fn latency(name: &'static str, size: u64, procs: usize) -> Workload {
    Workload { name, group: Latency, size, procs: Some(procs), unit: "µs" }
}

const fn preemption(name: &'static str, size: u64, unit: &'static str) -> Workload {
    Workload { name, group: Preemption, size, procs: Some(1), unit }
}

pub static WORKLOADS: &[Workload] = &[
    timed(Throughput, "yield", 400_000),
    timed(Throughput, "pingpong", 100_000),
    timed(Throughput, "spawn", 100_000),
    timed(Throughput, "skynet", 100_000),
    timed(Throughput, "mpmc", 400_000),
    timed(Throughput, "select", 100_000),
    timed(Throughput, "mutex", 800_000),
    timed(Throughput, "ring", 10_000),
    timed(Throughput, "timeout", 100_000),
    timed(Wide, "message-256", 100_000),
    timed(Wide, "select-64", 6_400),
    timed(Wide, "sleepers", 100_000),
    timed(Wide, "rwlock", 400_000),
    timed(Wide, "allocate", 128_000),
    timed(Wide, "copy-small", 1_000_000),
    timed(Wide, "copy-large", 4_096),
    timed(Wide, "recursion", 10_000),
    timed(Wide, "print", 500),
    timed(Wide, "fan-out", 32_000_000),
    latency("wake-50ms", 100, 1),
    latency("sleep-100us", 500, 2),
    latency("urgent-1ms", 200, 2),
    latency("stw", 200, 2),
    latency("stw-clear", 11, 2),
    latency("gc-call", 100, 2),
    Workload { name: "parked", group: Memory, size: 1_000_000, procs: Some(2), unit: "bytes" },
    Workload { name: "trees-tenth", group: Collector, size: 200, procs: Some(2), unit: "µs" },
    Workload { name: "trees", group: Collector, size: 200, procs: Some(2), unit: "ns" },
    Workload { name: "map-churn", group: Collector, size: 1_000_000, procs: Some(2), unit: "ns" },
    preemption("urgent-loop", 1_000, "µs"),
    preemption("preempt-cost", 50_000_000, "instructions"),
    preemption("preempt-loss", 50_000_000, "%"),
    preemption("prologue", 100, "%"),
];

/// The workload with this name, or those of the group with this name.
pub fn named(name: &str) -> impl Iterator<Item = &'static Workload> {
    WORKLOADS.iter().filter(move |workload| workload.name == name || workload.group.name() == name)
}
