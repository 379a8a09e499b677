//! Where the scheduler reports what it does, while anyone listens.
//!
//! The `TRACING` bit keeps every P off its fast paths, which therefore have no hooks.

use crate::cpu::{Lazy, SpinLock};
use crate::machine::recorder::{Recorder, Recorders};
use crate::sched::state::attention::{RESCHEDULE, TRACING};
use crate::sched::state::goroutine::Goroutine;
use crate::sched::state::processor::{self, Local, Processor};
pub use gokern_abi::recording::{Event, Path, Refusal};

static RECORDERS: Lazy<Recorders> = Lazy::new();
static LISTENERS: SpinLock<usize> = SpinLock::new(0);

/// The keys of the reasons to leave a P lie between ids and addresses.
const FINISHED: u64 = 1 << 62;

/// The rings, which the first call sizes.
pub fn recorders(capacity: usize) -> &'static Recorders {
    RECORDERS.get_or(|| Recorders::new(capacity))
}

/// Has every P record in the [`recorders`], until a matching [`stop`].
pub fn start() {
    let mut listeners = LISTENERS.lock();
    *listeners += 1;
    // A goroutine that is running already is recorded when it comes back from the scheduler.
    processor::all().iter().for_each(|p| p.raise(TRACING | RESCHEDULE));
}

pub fn stop() {
    let mut listeners = LISTENERS.lock();
    *listeners -= 1;
    if *listeners == 0 {
        processor::all().iter().for_each(|p| p.lower(TRACING));
    }
}

/// Records `event` on this core, if `p` is traced.
#[inline(always)]
pub(in crate::sched) fn note(p: &Processor, event: impl FnOnce() -> Event) {
    if p.needs(TRACING) {
        record(event());
    }
}

/// The goroutine that has just become current is about to run.
#[inline(always)]
pub(in crate::sched) fn running(p: Local<'_>) {
    if p.needs(TRACING) {
        p.with_current(record_run);
    }
}

/// The current goroutine is leaving `p`. If there is none, it has finished.
#[inline(always)]
pub(in crate::sched) fn leaving(p: Local<'_>) {
    if p.needs(TRACING) {
        record_leave(p);
    }
}

/// Defines the goroutine's name, and returns the key of where it was created.
pub fn introduce(recorder: &Recorder, goroutine: &Goroutine) -> u64 {
    goroutine.name.iter().for_each(|name| _ = recorder.define(goroutine.id, name));
    let site = goroutine.spawned_at;
    recorder.define(core::ptr::from_ref(site).addr() as u64, site)
}

#[cold]
#[inline(never)]
fn record(event: Event) {
    with(|recorder| recorder.record(event));
}

#[cold]
#[inline(never)]
fn record_run(goroutine: &Goroutine) {
    with(|recorder| {
        let site = introduce(recorder, goroutine);
        recorder.record(Event::Run { goroutine: goroutine.id, site });
    });
}

#[cold]
#[inline(never)]
fn record_leave(p: Local<'_>) {
    with(|recorder| {
        let reason = match p.with_current(|current| current.wait_reason.get()) {
            Some(reason) => recorder.define(FINISHED + 1 + reason as u64, reason),
            None => recorder.define(FINISHED, "finished"),
        };
        recorder.record(Event::Leave { reason });
    });
}

fn with(write: impl FnOnce(&Recorder)) {
    RECORDERS.get().expect("they are made before `start`").with(write);
}
