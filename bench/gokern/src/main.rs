//! The workloads, for gokern. Each takes its size, checks its result and returns its samples.

#![no_std]

mod collector;
mod latency;
mod measure;
mod memory;
mod preemption;
mod throughput;
mod wide;

use bench_catalog::{READY, SAMPLES, Samples, UNDER_KVM, WORKLOADS, Workload};
use core::str::FromStr;
use gokern::prelude::*;

const USAGE: &str = "\
usage: gokern run -- [SETTING | WORKLOAD | GROUP]...
A setting holds for the workloads after it:
  procs=1   Ps, unless the workload has its own number
  scale=1   multiplies the size
  rounds=5  for the groups throughput and wide
  raw       prints every sample";

struct Settings {
    procs: usize,
    scale: f64,
    rounds: usize,
    is_raw: bool,
}

fn main() {
    // An `Instant` prints as the time since kernel entry.
    println!("{READY} {:?}", Instant::now());
    let hypervisor = raw_cpuid::CpuId::new().get_hypervisor_info().map(|info| info.identify());
    if hypervisor == Some(raw_cpuid::Hypervisor::KVM) {
        println!("{UNDER_KVM}");
    }
    let mut settings = Settings { procs: 1, scale: 1.0, rounds: 5, is_raw: false };
    for word in env::args().skip(1) {
        match word.split_once('=') {
            Some(("procs", value)) => settings.procs = positive(value),
            Some(("scale", value)) => settings.scale = positive(value),
            Some(("rounds", value)) => settings.rounds = positive(value),
            None if word == "raw" => settings.is_raw = true,
            _ if bench_catalog::named(&word).next().is_none() => refuse(&word),
            _ => bench_catalog::named(&word).for_each(|workload| run(workload, &settings)),
        }
    }
}

fn positive<T: FromStr + Default + PartialOrd>(text: &str) -> T {
    text.parse().ok().filter(|value| *value > T::default()).unwrap_or_else(|| refuse(text))
}

fn refuse(word: &str) -> ! {
    eprintln!("{word:?} makes no sense here\n{USAGE}");
    for group in WORKLOADS.chunk_by(|a, b| a.group == b.group) {
        let names: Vec<_> = group.iter().map(|workload| workload.name).collect();
        eprintln!("{}: {}", group[0].group.name(), names.join(" "));
    }
    runtime::exit(1)
}

fn run(workload: &Workload, settings: &Settings) {
    let Workload { name, unit, .. } = workload;
    runtime::set_gomaxprocs(workload.procs.unwrap_or(settings.procs));
    let rounds = if workload.is_timed_in_rounds() { settings.rounds } else { 1 };
    let size = workload.size_at(settings.scale);
    let samples: Samples = (0..rounds).flat_map(|_| round(name, size)).collect();
    if settings.is_raw {
        return println!("{SAMPLES}{samples}");
    }
    let [min, median, p99, max] = [0, 50, 99, 100].map(|percent| samples.percentile(percent));
    let procs = runtime::gomaxprocs();
    println!(
        "{name:12} {procs} P {median:10.1} {unit}  (min {min:.1}, p99 {p99:.1}, max {max:.1})"
    );
}

fn round(name: &str, size: u64) -> Vec<f64> {
    let workload = match name {
        "wake-50ms" => return latency::wake_50ms(size),
        "sleep-100us" => return latency::sleep_100us(size),
        "urgent-1ms" => return latency::urgent_1ms(size),
        "stw" => return latency::stw(size),
        "stw-clear" => return latency::stw_clear(size),
        "gc-call" => return collector::gc_call(size),
        "urgent-loop" => return preemption::urgent_loop(size),
        "yield" => throughput::yielding,
        "pingpong" => throughput::pingpong,
        "spawn" => throughput::spawn,
        "skynet" => throughput::skynet,
        "mpmc" => throughput::mpmc,
        "select" => throughput::select,
        "mutex" => throughput::mutex,
        "ring" => throughput::ring,
        "timeout" => throughput::timeout,
        "message-256" => wide::message_256,
        "select-64" => wide::select_64,
        "sleepers" => wide::sleepers,
        "rwlock" => wide::rwlock,
        "allocate" => wide::allocate,
        "copy-small" => wide::copy_small,
        "copy-large" => wide::copy_large,
        "recursion" => wide::recursion,
        "print" => wide::print,
        "fan-out" => wide::fan_out,
        "parked" => memory::parked,
        "trees-tenth" => collector::trees_tenth,
        "trees" => collector::trees,
        "map-churn" => collector::map_churn,
        "preempt-cost" => preemption::cost,
        "preempt-loss" => preemption::loss,
        "prologue" => preemption::prologue,
        _ => unreachable!("{name} is in the catalog only"),
    };
    vec![workload(size)]
}
