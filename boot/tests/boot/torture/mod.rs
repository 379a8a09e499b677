//! `kernel/tests/torture` and `kernel/tests/sweep`, in each of the ways that QEMU can
//! interrupt them. Every run does a fixed amount of work.

mod campaign;
mod sweep;

use crate::harness::{Outcome, gokern, run};
use cargo_metadata::Message;
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::NamedTempFile;

/// QEMU's threads run the cores side by side, and interrupt between basic blocks.
const THREADS: &str = "--accel=tcg --env=GODEBUG=preemptus=100 --env=LIVE=1";
/// One core, interrupted at any instruction, and the same on every run.
const COUNTED: &str = "--icount --smp=1 --env=GODEBUG=preemptus=20";

/// [`THREADS`], with blocks of one instruction. Newer releases of QEMU renamed the option.
fn single_step() -> String {
    let help = run(Command::new("qemu-system-x86_64").arg("-help")).succeeds().text();
    let option = if help.contains("one-insn-per-tb") {
        "--qemu-arg=-accel --qemu-arg=tcg,thread=multi,one-insn-per-tb=on"
    } else {
        "--accel=tcg --qemu-arg=-singlestep"
    };
    format!("{option} --env=GODEBUG=preemptus=2000")
}

/// Builds a suite of `kernel/tests`, so that many boots need only one run of cargo.
fn build(suite: &str) -> PathBuf {
    let args = ["cargo", "test", "--release", "--no-run", "--message-format=json", "--test", suite];
    let built = run(&mut gokern(args)).succeeds();
    let executable = |message| match message {
        Ok(Message::CompilerArtifact(artifact)) => artifact.executable,
        _ => None,
    };
    Message::parse_stream(&built.stdout[..]).find_map(executable).unwrap().into()
}

/// Boots the torture program. `options` are separated by spaces.
fn torture(program: &Path, options: &str) -> Outcome {
    let mut command = gokern(["boot", "--mem=40M", "--timeout=600"]);
    run(command.args(options.split_whitespace()).arg(program).arg("--no-capture"))
}

/// Requires a pass, and returns the counts that it printed.
#[track_caller]
fn survives(program: &Path, options: &str) -> HashMap<String, u64> {
    let text = torture(program, options).ends_with("test result: ok. 1 passed").text();
    let counts = text.lines().find_map(|line| line.strip_prefix("survived: ")).unwrap();
    let pairs = counts.split(' ').map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, count)| (name.into(), count.parse().unwrap())).collect()
}

#[test]
fn on_threads() {
    let program = build("torture");
    for (cores, cpu, rounds) in [(2, "max", 20), (3, "qemu64", 10), (8, "max", 4)] {
        let settings = format!("--env=SEED={cores} --env=ROUNDS={rounds}");
        survives(&program, &format!("{THREADS} --smp={cores} --cpu={cpu} {settings}"));
    }
}

#[test]
fn one_instruction_at_a_time() {
    survives(&build("torture"), &format!("{} --smp=2 --env=ROUNDS=4", single_step()));
}

#[test]
fn under_a_preemption_every_few_thousand_instructions() {
    let options = format!("{COUNTED} --env=NAP_US=3 --env=PREEMPTIONS=100000");
    let counts = survives(&build("torture"), &options);
    for ingredient in ["pauses", "collections", "packings"] {
        assert!(counts[ingredient] > 0, "{counts:?}");
    }
}

#[test]
fn a_trace_never_shows_a_goroutine_on_two_ps_at_once() {
    let file = NamedTempFile::new().unwrap();
    let mut command = gokern(["boot", "--mem=40M", "--smp=3", "--env=ROUNDS=3", "--trace"]);
    command.arg(file.path()).args(THREADS.split(' ')).arg(build("torture"));
    run(&mut command).ends_with("test result: ok. 1 passed");

    let trace: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let nanos = |micros: &Value| (micros.as_f64().unwrap() * 1000.0).round() as u64;
    let is_whole = |why: &str| !why.contains("lost") && !why.contains("at the end");
    let mut slices: Vec<_> = (trace["traceEvents"].as_array().unwrap().iter())
        .filter(|event| event["args"]["ended"].as_str().is_some_and(is_whole))
        .map(|it| (it["args"]["goroutine"].as_u64(), nanos(&it["ts"]), nanos(&it["dur"])))
        .collect();
    slices.sort_unstable();
    assert!(!slices.is_empty());
    for [(goroutine, start, length), next] in slices.array_windows() {
        assert!(*goroutine != next.0 || start + length <= next.1, "{next:?} overlaps");
    }
}

#[test]
fn a_failure_prints_its_seed_and_a_dump_and_replays_exactly() {
    let program = build("torture");
    let failure = |seed| {
        let options = format!("{COUNTED} --env=SEED={seed} --env=SABOTAGE=1");
        let text = torture(&program, &options).fails_with(101, &[]).text();
        // What follows has the host's time in it.
        text.split_once("test result").unwrap().0.to_owned()
    };
    let first = failure(7);
    for part in ["SEED=7 failed at", "a block has changed", "async_preemptions", "\"storm 0\" ["] {
        assert!(first.contains(part), "{first}");
    }
    // QEMU can end a halt late, and the first bout has none.
    assert!(first.contains("halts: 0,"), "{first}");
    // It holds the cycles since reset, every counter, and where each goroutine stood.
    assert_eq!(first, failure(7));
    assert_ne!(first, failure(8).replace("SEED=8", "SEED=7"));
}
