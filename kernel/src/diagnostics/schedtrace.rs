//! `GODEBUG=schedtrace=MS`: a line in Go's form, in which a thread is a core.

use crate::machine::clock::{self, MILLISECOND, NEVER, Nanos};
use crate::machine::{console, text};
use crate::sched::{knobs, load, processor};
use core::fmt;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::serial::Stream;

static PERIOD: AtomicU64 = AtomicU64::new(0);
static DUE: AtomicU64 = AtomicU64::new(NEVER);
static STARTED_AT: AtomicU64 = AtomicU64::new(0);

pub fn start(millis: u32) {
    PERIOD.store(Nanos::from(millis) * MILLISECOND, Relaxed);
    STARTED_AT.store(clock::now(), Relaxed);
    DUE.store(0, Relaxed);
}

/// Prints a line if one is due, and returns when the next is.
pub fn tick() -> Nanos {
    let now = clock::now();
    if DUE.load(Relaxed) <= now {
        print_line((now - STARTED_AT.load(Relaxed)) / MILLISECOND);
        // From the line's end, so that a slow port leaves the program some time.
        DUE.store(clock::now() + PERIOD.load(Relaxed), Relaxed);
    }
    DUE.load(Relaxed)
}

fn print_line(millis: u64) {
    let cores = processor::all();
    let queues = fmt::from_fn(|f| {
        load::active().try_for_each(|p| {
            write!(f, "{}{}", if p.id == 0 { "" } else { " " }, load::queued_at(p))
        })
    });
    let line = text::clipped::<1024>(format_args!(
        "SCHED {millis}ms: gomaxprocs={} idleprocs={} threads={} spinningthreads={} \
         needspinning=0 idlethreads={} runqueue={} [{queues}]\n",
        knobs::gomaxprocs(),
        load::active().filter(|p| load::is_idle(p)).count(),
        cores.len(),
        load::searching(),
        cores.iter().filter(|p| load::is_idle(p)).count(),
        load::queued_globally(),
    ));
    console::write(Stream::Stderr, line.as_bytes());
}
