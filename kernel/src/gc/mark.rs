//! The mark phase, in steps that any goroutine can take (Go's `gcDrain` and `markroot`).

use super::heap::arena::{self, Kind, Span};
use super::heap::colors;
use super::trace::marker::Marker;
use super::{roots, work};
use crate::cpu::PreemptOff;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// How many spans one step examines in search of a part of the root table.
const MAX_SPANS_PER_STEP: usize = 256;

/// The spans from `NEXT_SPAN` up to `END_SPAN` have yet to be examined for roots. A span that joins
/// the root table later has only roots that were created during this marking.
static NEXT_SPAN: AtomicUsize = AtomicUsize::new(0);
static END_SPAN: AtomicUsize = AtomicUsize::new(0);
/// The size of the objects that this collection has marked and scanned.
static MARKED_BYTES: AtomicUsize = AtomicUsize::new(0);

pub fn get_marked_bytes() -> usize {
    MARKED_BYTES.load(Relaxed)
}

/// # Safety
/// As for [`colors::begin_marking`].
pub unsafe fn begin(off: &PreemptOff) {
    // SAFETY: the caller's promise.
    unsafe { colors::begin_marking(off) };
    MARKED_BYTES.store(0, Relaxed);
    NEXT_SPAN.store(0, Relaxed);
    END_SPAN.store(arena::get_span_count(), Relaxed);
}

/// Whether no work was left a moment ago. While the world is stopped, none can appear.
pub fn is_complete() -> bool {
    // In this order: a marker borrows a buffer before it advances `NEXT_SPAN`.
    !has_unscanned_roots() && work::lock_pool().is_drained()
}

fn has_unscanned_roots() -> bool {
    NEXT_SPAN.load(SeqCst) < END_SPAN.load(Relaxed)
}

/// Does a bounded amount of marking, and returns it in bytes. `None` means that it found no work.
pub fn run_step() -> Option<usize> {
    let mut marker = Marker::begin()?;
    // Roots come last, so that few work items are pending at a time.
    let has_work = marker.has_work() || has_unscanned_roots();
    if !marker.has_work()
        && let Some(span) = take_root_span()
    {
        // SAFETY: `take_root_span` returns only spans of the root table.
        unsafe { marker.push_root_span(span) };
    }
    marker.run_step();
    marker.finish(|marked_bytes, scanned_bytes| {
        MARKED_BYTES.fetch_add(marked_bytes, Relaxed);
        has_work.then_some(marked_bytes.max(scanned_bytes))
    })
}

/// Shades the objects of all roots, and scans none of them.
pub fn shade_all_roots() {
    while has_unscanned_roots()
        && let Some(mut marker) = Marker::begin()
    {
        // SAFETY: no span leaves the root table during marking.
        take_root_span().inspect(|&span| marker.shade_roots(unsafe { roots::get_slots(span) }));
        marker.finish(|marked_bytes, _| MARKED_BYTES.fetch_add(marked_bytes, Relaxed));
    }
}

/// The caller is a marker. It advances `NEXT_SPAN` even if it returns `None`.
fn take_root_span() -> Option<Span> {
    let mut found = None;
    let advance = |next: usize| {
        let end = END_SPAN.load(Relaxed).min(next + MAX_SPANS_PER_STEP);
        found = (next..end).filter_map(Span::from_index).find(|span| span.holds(Kind::Roots));
        (next < end).then(|| found.map_or(end, |span| span.index() + 1))
    };
    NEXT_SPAN.try_update(SeqCst, SeqCst, advance).ok().and(found)
}
