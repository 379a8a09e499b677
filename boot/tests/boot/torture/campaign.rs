//! The long run: many boots, each with its own seed and machine.

use super::{COUNTED, THREADS, build, single_step, survives};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

/// After so many seeds the machines repeat.
const PERIOD: u64 = 32;
const ALL_SEEDS: Range<u64> = 0..16 * PERIOD;
/// What the whole campaign must reach. Any part must reach its share.
const GOALS: [(&str, u64); 3] = [("boots", 500), ("pauses", 100_000), ("preemptions", 10_000_000)];

/// A preemption is cheapest under `--icount`, so those boots are long and the rest short.
fn options(seed: u64) -> String {
    let (cores, round) = (1 + seed % 8, seed % PERIOD / 8);
    let cpu = if round == 1 { "qemu64" } else { "max" };
    let tracing = if round == 2 { "--env=GOKERN_TRACE=1" } else { "" };
    let way = match cores {
        1 => format!("{COUNTED} --env=NAP_US=3 --env=PREEMPTIONS=156250"),
        // These boot slowly, so there is one in two periods, on each number of cores in turn.
        _ if seed % (2 * PERIOD) / 8 == 3 && cores == 2 + seed / (2 * PERIOD) % 7 => {
            format!("{} --smp={cores} --env=ROUNDS=2", single_step())
        }
        _ => format!("{THREADS} --smp={cores} --env=ROUNDS=2"),
    };
    format!("{way} --cpu={cpu} {tracing} --env=SEED={seed}")
}

#[test]
#[ignore = "slow; SEEDS=0..32 runs a sixteenth"]
fn campaign() {
    let parse = |text: &str| {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?).filter(|it: &Range<u64>| !it.is_empty())
    };
    let seeds = std::env::var("SEEDS")
        .map_or(ALL_SEEDS, |text| parse(&text).expect("SEEDS must be a range, such as 0..32"));
    let (program, start) = (build("torture"), Instant::now());
    let mut totals = BTreeMap::<String, u64>::new();
    for seed in seeds.clone() {
        for (name, count) in
            survives(&program, &options(seed)).into_iter().chain([("boots".into(), 1)])
        {
            let total = totals.entry(name.clone()).or_default();
            // That one is a worst case.
            *total = if name == "stall" { count.max(*total) } else { count + *total };
        }
    }
    println!("seeds {seeds:?} in {:.0?}: {totals:?}", start.elapsed());
    for (name, goal) in GOALS {
        let share = goal * ((seeds.end - seeds.start) / PERIOD * PERIOD) / ALL_SEEDS.end;
        assert!(totals[name] >= share, "fewer than {share} {name}");
    }
}
