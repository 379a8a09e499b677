//! Handles for experiments on the collector itself.

pub use super::destructors::POISON;

use super::heap::arena::Span;
use super::{barrier, cycle, destructors, mark, stats};
use crate::sched::world::stop_the_world;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// Has freed objects filled with [`POISON`], so that a use of one shows.
pub fn set_poison(is_on: bool) {
    destructors::IS_POISONING.store(is_on, Relaxed);
}

/// Switches the write barrier's shading on or off.
///
/// # Safety
/// While it is off, an object that loses a reference during a collection may be freed. It must
/// not be used, and no `Gc` to it may exist when the next collection begins.
pub unsafe fn set_barrier(is_on: bool) {
    barrier::IS_ENABLED.store(is_on, Relaxed);
}

/// Begins a collection and scans its roots, runs `work`, and only then marks and sweeps. Unless
/// `work` allocates, it finds only the roots' own objects marked.
pub fn collect_around<T>(work: impl FnOnce() -> T) -> T {
    let number = cycle::begin_forced_cycle();
    mark::shade_all_roots();
    let result = work();
    cycle::finish_cycle(number);
    result
}

/// Stops the world, and says whether `address` is in an object that no sweep has found dead.
pub fn is_allocated(address: usize) -> bool {
    stop_the_world(|| {
        let span = Span::around(address).filter(|span| span.holds_objects());
        span.is_some_and(|span| {
            let mut slots = span.first().slots();
            let slot =
                slots.find(|&(start, _)| (start..start + span.object_size()).contains(&address));
            slot.is_some_and(|(_, state)| !state.is_free() && !state.is_destructor_pending())
        })
    })
}

/// Returns [`Stats::worst_pause`](super::Stats::worst_pause), and starts it afresh.
pub fn take_worst_pause() -> Duration {
    core::mem::take(&mut stats::PAUSES.lock().worst)
}
