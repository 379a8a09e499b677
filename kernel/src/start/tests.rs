//! Running `#[test]` functions for `gokern test`.

extern crate test;

use crate::machine::{console, program};
use crate::runtime::{self, debug};
use crate::sched::knobs;
use crate::time::{Duration, sleep};
use crate::{Builder, eprintln};
use alloc::vec::Vec;
use gokern_abi::serial::Stream;
use gokern_abi::test_events::{Event, Selection};
use test::{ShouldPanic, StaticTestFn, StaticTestName, TestDescAndFn};

/// Runs the selected tests in turn. Returns early if one leaves goroutines behind,
/// so that the next gets a machine of its own.
#[unsafe(no_mangle)]
fn gokern_run_tests(tests: &[&TestDescAndFn]) {
    let selection =
        Selection::from_args(program::bundle().args).expect("run tests with `gokern test`");
    let selected: Vec<_> =
        tests.iter().filter(|test| selection.includes(name(test), test.desc.ignore)).collect();
    report(Event::Planned(selected.len(), tests.len() - selected.len()));
    let (gomaxprocs, async_preemption) = (runtime::gomaxprocs(), debug::async_preemption());
    let threshold = knobs::threshold();
    for test in selected.into_iter().skip(selection.done) {
        if test.desc.ignore && !selection.run_ignored {
            report(Event::Ignored(name(test), test.desc.ignore_message.unwrap_or_default()));
            continue;
        }
        run(test);
        if selection.fail_on_leak {
            report_leaks();
        }
        if !is_alone() {
            return;
        }
        debug::set_async_preemption(async_preemption);
        knobs::set_threshold(threshold);
        runtime::set_gomaxprocs(gomaxprocs);
    }
}

fn run(test: &TestDescAndFn) {
    report(Event::Started(name(test)));
    match test.desc.should_panic {
        ShouldPanic::No => {}
        ShouldPanic::Yes => report(Event::ShouldPanic("")),
        ShouldPanic::YesWithMessage(text) => report(Event::ShouldPanic(text)),
    }
    let StaticTestFn(function) = test.testfn;
    let goroutine = Builder::new().name(name(test)).go(move || {
        let outcome = function().inspect_err(|error| eprintln!("{error}"));
        report(Event::Returned(outcome.is_ok()));
    });
    goroutine.join();
}

/// Gives what the test left running a moment to block, and then looks for leaks.
fn report_leaks() {
    for millis in [1, 4, 16, 64] {
        if is_alone() {
            return;
        }
        sleep(Duration::from_millis(millis));
    }
    let leaks = runtime::leaked_goroutines();
    leaks.iter().take(100).for_each(|leak| eprintln!("{leak}"));
    if !leaks.is_empty() {
        report(Event::Leaked(leaks.len()));
    }
}

/// A goroutine that has done its last work may need a moment to return.
fn is_alone() -> bool {
    if runtime::num_goroutine() > 1 {
        debug::set_async_preemption(true);
        sleep(Duration::from_millis(1));
    }
    runtime::num_goroutine() == 1
}

fn name(test: &TestDescAndFn) -> &'static str {
    let StaticTestName(name) = test.desc.name;
    name
}

fn report(event: Event<'_>) {
    console::print(Stream::Tests, format_args!("{event}{}", Event::END));
}
