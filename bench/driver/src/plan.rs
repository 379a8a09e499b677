//! Who runs what, on which machine, in what order.

use crate::batch::Batch;
use crate::conditions::{Measure, Mode, System};
use crate::options::Options;
use bench_catalog::{Group, Workload};

/// The systems take turns, so that a host whose speed drifts favours none.
pub fn batches(options: &Options) -> Vec<Batch> {
    let mut batches = Vec::new();
    let mut add = |mode, is_wanted: &dyn Fn(&Workload) -> bool| {
        for &system in &options.systems {
            let workloads =
                options.workloads().filter(|it| is_wanted(it) && runs(system, it, mode));
            batches.push(Batch { system, mode, workloads: workloads.collect() });
        }
    };
    let wants = |measure| options.measures.contains(&measure);

    for _ in 0..options.boots {
        add(Mode::OneP, &|it| wants(Measure::OneP) && it.is_timed_in_rounds());
        add(Mode::TwoPs, &|it| wants(Measure::TwoPs) && it.is_timed_in_rounds());
    }
    add(Mode::Instructions, &|it| wants(Measure::Instructions) && it.is_timed_in_rounds());
    for mode in [Mode::Once, Mode::Tenfold] {
        add(mode, &|it| wants(Measure::Growth) && it.group == Group::Wide);
    }
    for group in [Group::Latency, Group::Memory, Group::Collector, Group::Preemption] {
        for mode in [Mode::TwoPs, Mode::Instructions, Mode::ShortSlices] {
            add(mode, &|it| it.group == group && Mode::of(it) == mode);
        }
    }
    batches.retain(|batch| !batch.workloads.is_empty());
    batches
}

fn runs(system: System, workload: &Workload, mode: Mode) -> bool {
    const WITHOUT_TASKS: [&str; 4] = ["copy-small", "copy-large", "recursion", "print"];
    let has_peers =
        workload.group != Group::Preemption && !matches!(mode, Mode::Once | Mode::Tenfold);
    match system {
        System::Gokern => true,
        System::Go => has_peers,
        System::Tokio => {
            has_peers && workload.is_timed_in_rounds() && !WITHOUT_TASKS.contains(&workload.name)
        }
    }
}
