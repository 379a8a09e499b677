//! Waking idle cores when there is work for them.

use super::global_queue::GLOBAL;
use super::{attention, knobs, processor};
use crate::arch::{apic, core_local};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use gokern_structures::idle_set::IdleSet;

pub static CORES: IdleSet = IdleSet::new();

/// The P that keeps its work to itself for a moment, or [`NOBODY`]. `wake/lull` sets it.
pub static SILENT: AtomicUsize = AtomicUsize::new(NOBODY);
pub const NOBODY: usize = usize::MAX;

#[inline]
pub fn is_silent(p: usize) -> bool {
    SILENT.load(Relaxed) == p
}

/// Lets the others see `p`'s work, if it is the silent P. The caller then notifies them.
pub fn break_silence(p: usize) {
    _ = SILENT.compare_exchange(p, NOBODY, Relaxed, Relaxed);
}

/// Whether a P with nothing to do could find something.
pub fn work_waits() -> bool {
    work_waits_beyond(NOBODY)
}

/// [`work_waits`], not counting what the P numbered `own` is about to see to.
pub fn work_waits_beyond(own: usize) -> bool {
    let mut others = processor::all().iter().filter(|p| p.id != own && !is_silent(p.id));
    !GLOBAL.is_empty() || others.any(|p| p.queue.has_work() || p.needs(attention::WAKEUPS_DUE))
}

/// Tells the other Ps of work that this one has made visible.
#[inline]
pub fn notify() {
    if knobs::gomaxprocs() > 1 && !is_silent(core_local::id()) {
        notify_from_outside();
    }
}

/// [`notify`] for a core that may not be one of the Ps.
#[inline]
pub fn notify_from_outside() {
    if let Some(core) = CORES.work_published() {
        wake(core);
    }
}

#[cold]
pub fn wake(core: usize) {
    apic::interrupt(core, apic::WAKE);
}
