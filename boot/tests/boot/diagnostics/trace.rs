//! `--trace`.

use super::{AWKWARD, AWKWARD_SOURCE, ONE_CORE};
use crate::harness::{Program, Running, gokern, run};
use rustix::process::Signal;
use serde_json::Value;
use std::cmp::Reverse;
use tempfile::{NamedTempFile, TempDir};

struct Trace(Vec<Value>);

impl Trace {
    /// `run` gets the option that asks for it.
    fn of(run: impl FnOnce(&str)) -> Self {
        let file = NamedTempFile::new().unwrap();
        run(&format!("--trace={}", file.path().display()));
        let mut json: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let trace = Self(serde_json::from_value(json["traceEvents"].take()).unwrap());
        trace.assert_slices_nest();
        trace
    }

    /// Perfetto drops a slice that starts inside another and ends outside it.
    fn assert_slices_nest(&self) {
        let nanos = |micros: &Value| (micros.as_f64().unwrap() * 1000.0).round() as u64;
        let place = |slice: &Value| {
            let start = nanos(&slice["ts"]);
            (slice["tid"].as_u64(), start, Reverse(start + nanos(&slice["dur"])))
        };
        let mut slices: Vec<_> = self.0.iter().filter(|it| it["ph"] == "X").map(place).collect();
        slices.sort();
        for thread in slices.chunk_by(|a, b| a.0 == b.0) {
            let mut open_until = Vec::new();
            for &(_, start, Reverse(end)) in thread {
                open_until.retain(|&outer| outer > start);
                assert!(open_until.iter().all(|&outer| end <= outer), "overlap at {start} ns");
                open_until.push(end);
            }
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["name"] == name)
    }

    #[track_caller]
    fn first(&self, name: &str) -> &Value {
        self.named(name).next().unwrap_or_else(|| panic!("there is no {name:?}"))
    }
}

fn time(event: &Value) -> f64 {
    event["ts"].as_f64().unwrap()
}

#[test]
fn a_trace_tells_the_story_of_a_preemption_up_to_a_crash() {
    let program = Program::new(&format!(
        r#"#[inline(never)]
        fn spin() -> ! {{ loop {{}} }}
        #[inline(never)]
        fn stubborn() {{ for i in 0..6_000_000 {{ black_box(i); }} }}
        fn main() {{
            go(|| runtime::no_preempt(stubborn));
            sleep(Duration::from_micros(100));
            gokern::Builder::new().name({AWKWARD_SOURCE}).go(|| spin());
            sleep(Duration::from_micros(100));
            runtime::stop_the_world(|| ());
            panic!("the end");
        }}"#
    ));
    let options = [&ONE_CORE[..], &["--env", "GODEBUG=preemptus=1000"]].concat();
    let trace = Trace::of(|trace| {
        _ = program.run(&[&options[..], &[trace]].concat()).fails_with(2, &["the end"])
    });

    assert_eq!(trace.first("refused: inside no_preempt")["args"]["function"], "main::stubborn");
    let spinner = trace.first(&format!("{AWKWARD} (goroutine 3)"));
    assert_eq!(spinner["args"]["ended"], "preempted");
    assert_eq!(spinner["args"]["preempted by"], "async_preempt");
    assert_eq!(spinner["args"]["preempted in"]["function"], "main::spin");
    let steps = [
        "sysmon visit",
        "poison guard",
        "IPI sent",
        "IPI arrives",
        "stopped by async_preempt",
        "world stopped",
    ];
    steps.iter().fold(time(spinner), |after, step| {
        trace.named(step).map(time).find(|&time| time > after).unwrap_or_else(|| panic!("{step}"))
    });

    let main: Vec<_> = trace.named("main (goroutine 1)").collect();
    let endings: Vec<_> = main.iter().map(|slice| &slice["args"]["ended"]).collect();
    assert_eq!(endings, ["sleep", "sleep", "still running at the end"]);
    let latency = main[2]["args"]["wake-up latency (ns)"].as_u64().unwrap();
    let due = time(main[1]) + main[1]["dur"].as_f64().unwrap() + 100.0;
    assert!((latency as f64 / 1000.0 - (time(main[2]) - due)).abs() < 10.0, "{latency}");
    let arrow_to = |slice: &Value| {
        let head =
            trace.named("wake").find(|it| it["ph"] == "f" && it["ts"] == slice["ts"]).unwrap();
        trace.named("wake").find(|it| it["ph"] == "s" && it["id"] == head["id"]).unwrap()
    };
    assert!((time(main[1])..time(spinner)).contains(&time(arrow_to(spinner))));
}

#[test]
fn steals_and_pauses_are_shown_and_a_signal_leaves_a_whole_file() {
    let program = Program::new(
        r#"fn main() {
            while runtime::stats().steals == 0 { (0..8).for_each(|_| drop(go(|| ()))); yield_now() }
            let on = |p| gokern::Builder::new().pin(p);
            let (started, has_started) = chan(1);
            on(1).go(move || { started.send(()).unwrap(); loop {} });
            on(0).go(move || { has_started.recv().unwrap(); runtime::stop_the_world(|| ()) }).join();
            println!("serving");
            loop { sleep(Duration::from_secs(1)) }
        }"#,
    );
    let trace = Trace::of(|trace| {
        let mut running = Running::start(&mut program.command(&["--smp", "2", trace]));
        let outcome = running.wait_for("serving").signal_group(Signal::TERM).finish();
        assert!(outcome.status.is_none() && !outcome.errors().contains("missing"), "{outcome}");
    });
    assert!(trace.first("steal")["args"]["goroutines"].as_u64() >= Some(1));
    let (paused, stopped) = (trace.named("paused").last().unwrap(), trace.first("world stopped"));
    assert!(paused["tid"] != stopped["tid"] && time(paused) <= time(stopped));
}

#[test]
fn every_event_is_shown_or_counted_as_lost() {
    // In 32M the ring holds less than a fifth of these, each of which is two events.
    let program = Program::new("fn main() { (0..100_000).for_each(|_| yield_now()) }");
    let trace =
        Trace::of(|trace| _ = program.run(&["--smp", "1", "--mem", "32M", trace]).succeeds());
    let runs = trace.0.iter().filter(|it| it["args"]["ended"].is_string()).count() as u64;
    let gaps: Vec<u64> = trace.0.iter().filter_map(|it| it["args"]["lost"].as_u64()).collect();
    let accounted = 2 * runs + gaps.iter().sum::<u64>() + gaps.len() as u64;
    assert!(runs <= 100_001 && accounted >= 200_000, "{runs} runs, and {gaps:?} lost");
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_boot() {
    let outcome =
        Program::new(r#"fn main() { println!("ran") }"#).run(&["--trace", "no/such/folder"]);
    assert_eq!(outcome.fails_with(125, &["failed to create file `no/such/folder"]).text(), "");

    let folder = TempDir::new().unwrap();
    let [trace, profile] = ["out", "./out"].map(|name| folder.path().join(name));
    run(gokern(["run", "tour", "--trace"]).arg(trace).arg("--pprof").arg(profile))
        .fails_with(125, &["the same file"]);
}
