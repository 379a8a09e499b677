//! The preemption experiments, one after another. Each is also an example of its own.
//! With `--live`, as in the default image, the live view follows.

#![no_std]
#![expect(unused_attributes, clippy::duplicate_mod, reason = "each module is a program too")]

#[path = "context_timeout.rs"]
mod context_timeout;
#[path = "empty_loop.rs"]
mod empty_loop;
#[path = "fresh_spinner.rs"]
mod fresh_spinner;
#[path = "inlined_call.rs"]
mod inlined_call;
#[path = "leaf_call.rs"]
mod leaf_call;
#[path = "live.rs"]
mod live;
#[path = "long_computation.rs"]
mod long_computation;
#[path = "nested_call.rs"]
mod nested_call;
#[path = "printing_loop.rs"]
mod printing_loop;
#[path = "registers.rs"]
mod registers;
#[path = "stop_the_world.rs"]
mod stop_the_world;
#[path = "unsafe_range.rs"]
mod unsafe_range;

use gokern::prelude::*;
use gokern::runtime::debug;

/// How long the results stay on the screen before the live view covers them.
const READING_TIME: Duration = Duration::from_secs(10);

/// What to try with `asyncpreemptoff=1`.
enum WithoutSignals {
    /// Call it a hang after this many milliseconds.
    Wait(u64),
    Skip,
}
use WithoutSignals::{Skip, Wait};

/// The example's name, what it shows, and its `main`.
type Experiment = (&'static str, &'static str, fn(), WithoutSignals);

const EXPERIMENTS: &[Experiment] = &[
    ("empty_loop", "only an IPI can stop a loop that calls nothing", empty_loop::main, Wait(200)),
    ("leaf_call", "a small leaf has no prologue check", leaf_call::main, Wait(200)),
    ("nested_call", "a function that calls another has one", nested_call::main, Wait(5000)),
    ("inlined_call", "inlining takes it away", inlined_call::main, Wait(200)),
    ("printing_loop", "a print hides the hang", printing_loop::main, Wait(5000)),
    ("long_computation", "real work can be call-free too", long_computation::main, Wait(60_000)),
    (
        "unsafe_range",
        "IPIs are refused outside safe points, and retried",
        unsafe_range::main,
        Wait(200),
    ),
    (
        "fresh_spinner",
        "the threshold is 10 ms, so short sleeps end late",
        fresh_spinner::main,
        Wait(200),
    ),
    (
        "stop_the_world",
        "one loop can hold up the collector, and so every P",
        stop_the_world::main,
        Wait(200),
    ),
    (
        "context_timeout",
        "preemption is not cancellation: a loop ends when it looks",
        context_timeout::main,
        Skip,
    ),
    ("registers", "a preempted goroutine notices nothing", registers::main, Skip),
];

fn main() {
    let gomaxprocs = runtime::gomaxprocs();
    let (cores, mebibytes) = (runtime::num_cpu(), runtime::memory().total >> 20);
    println!("gokern: a tour of Go's preemption. Cores: {cores}. Memory: {mebibytes} MiB.");
    for (name, lesson, experiment, without_signals) in EXPERIMENTS {
        println!("\n{name}: {lesson}");
        debug::set_async_preemption(true);
        print!("  default            ");
        experiment();

        if let &Wait(millis) = without_signals {
            debug::set_async_preemption(false);
            print!("  asyncpreemptoff=1  ");
            if debug::with_watchdog(Duration::from_millis(millis), experiment).1 {
                println!(
                    "                     HANGS: after {millis} ms the watchdog switched IPIs back on"
                );
            }
        }
    }
    println!("\nEnd of the tour. Run one alone with `gokern run NAME`.");
    if env::args().any(|arg| arg == "--live") {
        println!("The live view follows in {READING_TIME:?}.");
        sleep(READING_TIME);
        runtime::set_gomaxprocs(gomaxprocs);
        live::main();
    }
}
