//! How a run fails: with its seed and, if a check caught the fault, every goroutine.

use core::fmt::Arguments;
use core::panic::Location;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;
use gokern::prelude::*;

static SEED: AtomicU64 = AtomicU64::new(0);

/// `assert!`, but a failure is a [`fail`].
macro_rules! check {
    ($condition:expr) => { check!($condition, "{}", stringify!($condition)) };
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => crate::verdict::fail(format_args!($($message)+)),
        }
    };
}
pub(crate) use check;

#[track_caller]
pub fn check_eq<T: PartialEq + core::fmt::Debug>(found: T, expected: T) {
    check!(found == expected, "found {found:?}, expected {expected:?}");
}

/// A hang shows the seed in the output, and a crash beside its report.
pub fn name_on_failure(seed: u64) {
    SEED.store(seed, SeqCst);
    println!("SEED={seed}");
    runtime::on_crash(move || eprintln!("SEED={seed} crashed"));
}

/// Unlike a panic, it shows the other goroutines, and `recover` cannot hide it.
#[cold]
#[track_caller]
pub fn fail(message: Arguments<'_>) -> ! {
    let (seed, at) = (SEED.load(SeqCst), Location::caller());
    runtime::no_preempt(|| {
        eprintln!("SEED={seed} failed at {at}: {message}");
        // SAFETY: every x86-64 has the instruction.
        let cycles = unsafe { core::arch::x86_64::_rdtsc() };
        eprintln!("{:?}, {cycles} cycles since reset, {:?}", Instant::now(), runtime::stats());
        eprintln!("{}", runtime::dump_goroutines());
        runtime::exit(1)
    })
}
