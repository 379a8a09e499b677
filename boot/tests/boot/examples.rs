//! The tour's experiments, with and without asynchronous preemption. Times are one
//! core's guest time, so a busy host cannot change them.

use crate::harness::{Outcome, Running, gokern, run};
use rustix::process::Signal;
use std::process::Command;
use std::time::Duration;

const WITHOUT_SIGNALS: [&str; 2] = ["--env", "GODEBUG=asyncpreemptoff=1"];

fn on_one_core(example: &str) -> Command {
    gokern(["run", example, "--icount", "--smp", "1"])
}

/// The microseconds in each "woke N us late".
fn lateness(outcome: &Outcome) -> Vec<u64> {
    let number = |rest: &str| rest.split(' ').next().unwrap().parse().unwrap();
    outcome.text().split("woke ").skip(1).map(number).collect()
}

#[track_caller]
fn assert_on_time(outcome: &Outcome) {
    assert!(lateness(outcome).iter().all(|&micros| micros < 1000), "{outcome}");
}

#[track_caller]
fn assert_hangs(command: &mut Command, marker: &str) {
    let mut running = Running::start(command.args(WITHOUT_SIGNALS));
    running.wait_for(marker).hangs_for(Duration::from_millis(1500)).signal(Signal::INT).finish();
}

#[test]
fn loops_without_a_prologue_check_need_the_ipi() {
    for example in ["empty_loop", "leaf_call", "inlined_call"] {
        assert_on_time(&run(&mut on_one_core(example)).ends_with("by an IPI"));
        assert_hangs(&mut on_one_core(example), "main sleeps 50ms... ");
    }
}

#[test]
fn a_nested_call_is_stopped_by_its_prologue_either_way() {
    assert_on_time(&run(&mut on_one_core("nested_call")).ends_with("by a prologue check"));
    assert_on_time(
        &run(on_one_core("nested_call").args(WITHOUT_SIGNALS)).ends_with("by a prologue check"),
    );
}

#[test]
fn a_loop_that_prints_wakes_either_way() {
    assert_on_time(&run(&mut on_one_core("printing_loop")).ends_with("woke"));
    run(on_one_core("printing_loop").args(WITHOUT_SIGNALS)).ends_with("by a prologue check");
}

#[test]
fn a_sleeper_waits_for_a_computation_only_without_signals() {
    let preempted = run(&mut on_one_core("long_computation")).ends_with("by an IPI");
    assert!(preempted.text().starts_with("checksum of 256 MiB"), "{preempted}");
    assert_on_time(&preempted);
    let waited = run(on_one_core("long_computation").args(WITHOUT_SIGNALS))
        .ends_with("the other had finished");
    assert!(lateness(&waited).iter().all(|&micros| micros > 20_000), "{waited}");
}

#[test]
fn an_unsafe_range_refuses_ipis_until_one_misses_it() {
    run(&mut on_one_core("unsafe_range")).ends_with("refused in an unsafe range");
    assert_hangs(&mut on_one_core("unsafe_range"), "main sleeps 50ms... ");
}

#[test]
fn a_fresh_spinner_keeps_its_p_for_the_threshold() {
    let outcome = run(&mut on_one_core("fresh_spinner")).ends_with("by an IPI");
    assert!((8_900..11_000).contains(&lateness(&outcome)[0]), "{outcome}");
    assert_hangs(&mut on_one_core("fresh_spinner"), "main sleeps 1ms... ");
}

#[test]
fn stopping_the_world_beside_a_spinner_needs_the_ipi() {
    let command = || gokern(["run", "stop_the_world", "--smp", "2"]);
    run(&mut command()).ends_with("collected after");
    assert_hangs(&mut command(), "main calls runtime::gc()... ");
}

#[test]
fn registers_survive_preemption_and_migration() {
    run(&mut gokern(["run", "registers", "--smp", "2", "--cpu", "max"]))
        .ends_with("registers bit-identical");
    run(&mut gokern(["run", "registers", "--smp", "2", "--cpu", "qemu64"]))
        .ends_with("Sse registers bit-identical");
}

#[test]
fn a_bare_command_runs_the_tour() {
    let tour = run(&mut gokern([""; 0])).ends_with("End of the tour");
    assert_eq!(tour.text().matches("HANGS").count(), 6, "{tour}");
}

#[test]
fn the_tour_fits_a_small_machine_and_says_what_it_skips() {
    let tour = run(&mut gokern(["run", "tour", "--smp", "1", "--mem", "64M"]))
        .ends_with("End of the tour");
    assert!(tour.text().contains("skipped: this needs two cores"), "{tour}");
}

#[test]
fn a_busy_loop_ends_when_its_context_expires() {
    run(&mut on_one_core("context_timeout"))
        .ends_with("ended after 30 ms: context deadline exceeded");
}

#[test]
fn the_concurrency_examples_give_their_answers() {
    run(&mut gokern(["run", "sieve"])).ends_with(" 521 523 541");
    run(&mut gokern(["run", "pipeline"])).ends_with("all five stages have ended");
    let picture = run(&mut gokern(["run", "mandelbrot"])).ends_with("25 rows on");
    assert!(picture.text().lines().nth(12).unwrap().contains(&"#".repeat(60)), "{picture}");
    let logs = [
        "INFO  worker_pool] job 1 gave 1",
        "job 7 panicked at",
        "job 5 failed: context deadline exceeded",
    ];
    run(&mut on_one_core("worker_pool")).ends_with("9 of 12 jobs succeeded").succeeds_with(&logs);
}
