//! What gokern aims for, and whether it got there.

use super::markdown::{Row, number, section};
use crate::conditions::Mode;
use crate::conditions::System::{Go, Gokern};
use crate::results::{Ratio, Results};
use crate::startup::{FROM_EDIT, FROM_KERNEL_ENTRY};
use Bound::{AtLeast, AtMost};
use bench_catalog::{FITTED, PEAK_MEMORY, WORST_PAUSE, Workload, named};
use thousands::Separable;

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

pub fn table(results: &Results) -> String {
    let rows = [throughput, latency, collector, super::http::targets, alone, wide]
        .into_iter()
        .flat_map(|rows| rows(results));
    section("Targets", &["Measure", "Target", "Measured", "Met"], rows)
}

pub fn target(label: impl Into<String>, bound: Bound, unit: &str, measured: Option<f64>) -> Row {
    let cells = measured.into_iter().flat_map(|measured| {
        let (sign, limit, is_met) = match bound {
            AtLeast(limit) => ('≥', limit, measured >= limit),
            AtMost(limit) => ('≤', limit, measured <= limit),
        };
        let verdict = if is_met { "yes" } else { "**no**" };
        [
            format!("{sign} {}{unit}", limit.separate_with_commas()),
            number(measured) + unit,
            verdict.into(),
        ]
    });
    (label.into(), cells.map(Some).collect())
}

fn at_least(label: String, times: f64, ratio: Option<Ratio>) -> Row {
    target(label, AtLeast(times), "x", ratio.map(|ratio| ratio.middle))
}

fn throughput(results: &Results) -> Vec<Row> {
    let mut rows = Vec::new();
    for &Workload { name, .. } in named("throughput") {
        rows.extend([Mode::OneP, Mode::TwoPs].map(|mode| {
            let label = |peer| format!("{name}, {}, against {peer}", mode.name());
            match name {
                // Go's is already near two atomic instructions.
                "mutex" => at_least(label("Go"), 1.0, results.against(Go, mode, name)),
                _ => {
                    at_least(label("the faster peer"), 2.0, results.against_faster_peer(mode, name))
                }
            }
        }));
    }
    rows.extend(Mode::COMPARED.map(|mode| {
        let times = if mode == Mode::Instructions { 2.0 } else { 3.0 };
        let mean = results.geometric_mean(mode, "throughput");
        at_least(format!("their geometric mean, {}", mode.name()), times, mean)
    }));
    rows
}

fn latency(results: &Results) -> Vec<Row> {
    let against_go = |name, percent, times| {
        let label = format!("{name}, p{percent}, against Go");
        target(label, AtLeast(times), "x", results.go_over_gokern(name, percent))
    };
    let median = |name| results.median(Gokern, Mode::TwoPs, name);
    let clear_over_plain =
        median("stw-clear").zip(median("stw")).map(|(clear, plain)| clear / plain);
    vec![
        against_go("wake-50ms", 50, 50.0),
        against_go("wake-50ms", 99, 10.0),
        against_go("urgent-1ms", 50, 50.0),
        against_go("urgent-1ms", 99, 10.0),
        against_go("sleep-100us", 50, 10.0),
        against_go("stw", 50, 4.0),
        against_go("gc-call", 50, 10.0),
        target("stw-clear over stw, p50", AtMost(2.0), "x", clear_over_plain),
    ]
}

fn collector(results: &Results) -> Vec<Row> {
    let against_go = |label, name, times| {
        let label = format!("trees, {label}, against Go");
        target(label, AtLeast(times), "x", results.go_over_gokern(name, 50))
    };
    let median = |name| results.median(Gokern, Mode::TwoPs, name);
    let growth = median(WORST_PAUSE).zip(median("trees-tenth")).map(|(all, tenth)| all / tenth);
    vec![
        against_go("time", "trees", 3.0),
        against_go("peak memory", PEAK_MEMORY, 1.0),
        against_go("worst pause", WORST_PAUSE, 2.0),
        target("trees over trees-tenth, worst pause", AtMost(1.25), "x", growth),
        target("map-churn, against Go", AtLeast(2.0), "x", results.go_over_gokern("map-churn", 50)),
    ]
}

fn alone(results: &Results) -> Vec<Row> {
    let median = |mode, name| results.median(Gokern, mode, name);
    let at_most = |name, mode, limit, unit| target(name, AtMost(limit), unit, median(mode, name));
    let worst = results.get(Gokern, Mode::Instructions, "urgent-loop").map(|it| it.percentile(100));
    vec![
        target("urgent-loop, worst", AtMost(20.0), " µs", worst),
        at_most("preempt-cost", Mode::ShortSlices, 1000.0, " instructions"),
        at_most("preempt-loss", Mode::ShortSlices, 2.0, " %"),
        target("parked, goroutines", AtLeast(1e6), "", median(Mode::TwoPs, FITTED)),
        at_most(FROM_KERNEL_ENTRY, Mode::TwoPs, 150.0, " ms"),
        at_most(FROM_EDIT, Mode::TwoPs, 5000.0, " ms"),
    ]
}

fn wide(results: &Results) -> Vec<Row> {
    let mut rows = Vec::new();
    for &Workload { name, .. } in named("wide") {
        let ratios = [Mode::OneP, Mode::TwoPs].map(|mode| results.against(Go, mode, name));
        let worse = ratios.into_iter().flatten().min_by(|a, b| a.middle.total_cmp(&b.middle));
        rows.push(at_least(format!("{name}, worse of 1 P and 2, against Go"), 1.0, worse));
    }
    let speedup = results.between("fan-out", [Mode::OneP, Mode::TwoPs]);
    rows.push(target("fan-out, 2 Ps against 1", AtLeast(1.8), "x", speedup));
    let growths =
        named("wide").filter_map(|it| results.between(it.name, [Mode::Tenfold, Mode::Once]));
    // The allowance is for costs that grow as a logarithm, such as a timer heap's.
    rows.push(target("worst growth", AtMost(1.25), "x", growths.reduce(f64::max)));
    rows
}

#[test]
fn a_target_is_judged_from_the_right_side() {
    let verdict = |bound, measured| target("", bound, "", measured).1.pop().flatten();
    assert_eq!(verdict(AtLeast(2.0), Some(2.0)).unwrap(), "yes");
    assert_eq!(verdict(AtLeast(2.0), Some(1.9)).unwrap(), "**no**");
    assert_eq!(verdict(AtMost(2.0), Some(2.1)).unwrap(), "**no**");
    assert_eq!(verdict(AtMost(2.0), None), None);
}
