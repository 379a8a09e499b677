//! The figures.

use super::markdown::{Row, number, section, times, with_spread};
use crate::conditions::Mode;
use crate::conditions::System::{self, Go, Gokern, Tokio};
use crate::results::Results;
use crate::startup::{FROM_EDIT, FROM_KERNEL_ENTRY, FROM_QEMU_START};
use bench_catalog::{FITTED, PEAK_MEMORY, WORST_PAUSE, Workload, named};

pub fn all(results: &Results) -> String {
    let compared = |group| Mode::COMPARED.map(|mode| comparison(results, group, mode)).concat();
    [
        compared("throughput"),
        latency(results),
        super::http::table(results),
        collector(results),
        preemption(results),
        memory_and_startup(results),
        compared("wide"),
        growth(results),
    ]
    .concat()
}

fn comparison(results: &Results, group: &str, mode: Mode) -> String {
    let row = |&Workload { name, .. }| {
        let costs = System::ALL.map(|system| results.median(system, mode, name).map(number));
        let ratios = [Go, Tokio].map(|peer| results.against(peer, mode, name).map(with_spread));
        (name.into(), [&costs[..], &ratios].concat())
    };
    let title = match mode {
        Mode::Instructions => format!("`{group}`: instructions an operation"),
        _ => format!("`{group}`: nanoseconds an operation on {}", mode.name()),
    };
    let header = ["Workload", "gokern", "Go", "Tokio", "Against Go", "Against Tokio"];
    let mean = results.geometric_mean(mode, group).map(with_spread);
    let mean = mean.map(|mean| format!("Geometric mean against the faster peer: {mean}.\n\n"));
    section(&title, &header, named(group).map(row)) + &mean.unwrap_or_default()
}

fn latency(results: &Results) -> String {
    let row = |&Workload { name, .. }| {
        let cells = [50, 99].map(|percent| {
            let of =
                |system| results.get(system, Mode::TwoPs, name).map(|it| it.percentile(percent));
            [
                of(Gokern).map(number),
                of(Go).map(number),
                results.go_over_gokern(name, percent).map(times),
            ]
        });
        (name.into(), cells.concat())
    };
    let header =
        ["Workload", "gokern median", "Go median", "Ratio", "gokern p99", "Go p99", "Ratio"];
    section("`latency`: microseconds", &header, named("latency").map(row))
}

fn collector(results: &Results) -> String {
    let row = |(label, name, unit): (&str, _, &str)| {
        let cell = |system| Some(number(results.median(system, Mode::TwoPs, name)?) + unit);
        let ratio = results.go_over_gokern(name, 50).map(times);
        (label.into(), vec![cell(Gokern), cell(Go), ratio])
    };
    let rows = [
        ("trees, a node", "trees", " ns"),
        ("trees, peak memory", PEAK_MEMORY, " MiB"),
        ("trees, worst pause", WORST_PAUSE, " µs"),
        ("trees-tenth, worst pause", "trees-tenth", " µs"),
        ("map-churn, a step", "map-churn", " ns"),
    ];
    section("`collector`", &["Measure", "gokern", "Go", "Ratio"], rows.into_iter().map(row))
}

fn preemption(results: &Results) -> String {
    let row = |workload: &Workload| {
        let samples = results.get(Gokern, Mode::of(workload), workload.name);
        let cell = |value| format!("{} {}", number(value), workload.unit);
        let worst = samples.filter(|it| it.values().len() > 1).map(|it| it.percentile(100));
        (workload.name.into(), vec![samples.map(|it| cell(it.median())), worst.map(cell)])
    };
    let header = ["Workload", "Median", "Worst"];
    section(
        "`preemption`: gokern on one core, by instructions",
        &header,
        named("preemption").map(row),
    )
}

fn memory_and_startup(results: &Results) -> String {
    let row = |label: &str, name, unit: &str| -> Row {
        let cell = |system| Some(number(results.median(system, Mode::TwoPs, name)?) + unit);
        (label.into(), vec![cell(Gokern), cell(Go)])
    };
    let parked =
        [row("parked, goroutines", FITTED, ""), row("parked, for each", "parked", " bytes")];
    let waits = [FROM_KERNEL_ENTRY, FROM_QEMU_START, FROM_EDIT].map(|name| row(name, name, " ms"));
    section("Memory and start-up", &["Measure", "gokern", "Go"], parked.into_iter().chain(waits))
}

fn growth(results: &Results) -> String {
    let modes = [Mode::Tenfold, Mode::Once];
    let row = |&Workload { name, .. }| {
        let [tenfold, once] = modes.map(|mode| results.median(Gokern, mode, name).map(number));
        (name.into(), vec![once, tenfold, results.between(name, modes).map(times)])
    };
    let header = ["Workload", "Its size", "Ten times", "Growth"];
    section("Growth: gokern's instructions an operation", &header, named("wide").map(row))
}
