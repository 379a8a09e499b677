//! Sampling what each P runs, from its timer.
//!
//! The timer interrupts `no_preempt` and the runtime like any other code. A sample
//! that masked interrupts have held up counts for every period that has passed.

use crate::arch::traps::TrapFrame;
use crate::machine::backtrace::Tip;
use crate::machine::clock::{NEVER, Nanos};
use crate::machine::recorder::{Recorder, Recorders};
use crate::sched::processor::Local;
use crate::sched::{holder, trace};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::MAX_CORES;
use gokern_abi::recording::{Event, Purpose, SAMPLE_PERIOD};
use spin::Once;

/// Events for each P: some seconds of samples.
const CAPACITY: usize = 1 << 16;
/// A sample holds this many of the innermost calls.
const MAX_DEPTH: usize = 128;

static RECORDERS: Once<Recorders> = Once::new();
/// When each P's next sample is due. Zero before the first.
static DUE: [AtomicU64; MAX_CORES] = [const { AtomicU64::new(0) }; _];

pub fn start() {
    RECORDERS.call_once(|| Recorders::new(CAPACITY)).announce(Purpose::Profile);
}

/// Takes a sample if one is due, and returns when the next is.
pub fn tick(p: Local<'_>, frame: &TrapFrame, now: Nanos) -> Nanos {
    let Some(recorders) = RECORDERS.get() else { return NEVER };
    let due = DUE[p.id].load(Relaxed);
    if now < due {
        return due;
    }
    if due != 0 && holder::is_busy(p) {
        let periods = now / SAMPLE_PERIOD - due / SAMPLE_PERIOD + 1;
        recorders.with(|recorder| sample(recorder, p, frame.into(), periods));
    }
    // Anywhere in the next period, so that samples cannot keep step with the program.
    let offset = fastrand::Rng::with_seed(now).u64(..SAMPLE_PERIOD);
    let due = (now / SAMPLE_PERIOD + 1) * SAMPLE_PERIOD + offset;
    DUE[p.id].store(due, Relaxed);
    due
}

fn sample(recorder: &Recorder, p: Local<'_>, tip: Tip, periods: u64) {
    let current = p.with_current(|current| (current.id, trace::introduce(recorder, current)));
    let (goroutine, site) = current.unwrap_or_default();
    let mut addresses = tip.addresses().take(MAX_DEPTH).fuse();
    while let Some(first) = addresses.next() {
        let [second, third] = [(); 2].map(|()| addresses.next().unwrap_or(0));
        recorder.record(Event::Calls { first, second, third });
    }
    recorder.record(Event::Sample { goroutine, site, periods });
}
