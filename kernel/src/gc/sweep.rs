//! Freeing white objects, a span at a time, when an allocator needs the room or a marker is done.
//!
//! Invariants: nothing is allocated from a span between the end of marking and its sweep, and
//! every span is swept before marking begins again.

use super::destructors;
use super::heap::arena::{self, Kind, Span};
use super::heap::{class, colors, spans};
use crate::cpu::PreemptOff;
use crate::machine::clock::{self, MICROSECOND, Nanos};
use crate::time::{Duration, sleep};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use gokern_structures::collector::Color;

/// The spans from `NEXT_SPAN` up to `END_SPAN` wait to be swept.
static NEXT_SPAN: AtomicUsize = AtomicUsize::new(0);
static END_SPAN: AtomicUsize = AtomicUsize::new(0);
/// How many goroutines are sweeping a span. Each counts itself before it advances `NEXT_SPAN`, so
/// whoever finds no span left sees them all.
static SWEEPER_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Longer than the sweep of most spans.
const SPIN_DURATION: Nanos = 20 * MICROSECOND;

/// # Safety
/// The world is stopped, marking has just ended, and every allocation cache is flushed.
pub unsafe fn begin() {
    spans::clear_partial();
    NEXT_SPAN.store(0, Relaxed);
    END_SPAN.store(arena::get_span_count(), Relaxed);
}

/// Sweeps what is left, and waits for the other sweepers.
pub fn finish() {
    while sweep_next_span() {}
    while SWEEPER_COUNT.load(SeqCst) != 0 {
        // A sleep lets one that was preempted run, even if the caller is urgent.
        if !clock::spin_until(SPIN_DURATION, || SWEEPER_COUNT.load(SeqCst) == 0) {
            sleep(Duration::from_nanos(SPIN_DURATION));
        }
    }
}

/// Returns whether any span was left.
pub fn sweep_next_span() -> bool {
    let off = PreemptOff::enter();
    if NEXT_SPAN.load(SeqCst) >= END_SPAN.load(Relaxed) {
        return false;
    }
    SWEEPER_COUNT.fetch_add(1, SeqCst);
    let black = colors::get_black(&off);
    // Leaves out the spans that have been taken for use since marking began.
    let is_unswept =
        |span: &Span| span.holds_objects() && span.first() == *span && !span.is_swept(black);
    let mut needs_goroutine = false;
    if let Some(span) = Span::from_index(NEXT_SPAN.fetch_add(1, SeqCst)).filter(is_unswept) {
        // SAFETY: no other sweeper has its index, and by the invariant nothing is allocated there.
        unsafe {
            if span.holds(Kind::Finalized) || destructors::is_poisoning() {
                // This can take long.
                drop(off);
                let (taken_count, has_pending) = free_each_object(span, black.opposite());
                needs_goroutine = destructors::finish_sweep(span, taken_count, has_pending);
            } else {
                span.set_swept(black);
                spans::release_swept(span, free_all_objects(span, black.opposite()));
            }
        }
    }
    SWEEPER_COUNT.fetch_sub(1, SeqCst);
    // Only now, since its allocation can start a collection, which waits for `SWEEPER_COUNT`.
    if needs_goroutine {
        destructors::spawn_goroutine();
    }
    true
}

/// Returns how many slots stay taken.
///
/// # Safety
/// As for [`free_each_object`], and the objects have no destructors.
unsafe fn free_all_objects(span: Span, dead: Color) -> usize {
    // SAFETY: a state is a byte, and zero is free. While marking is off, only a span's owner writes
    // its states. A `release_root` that was preempted during marking can still load one, and is
    // correct whatever value it gets.
    let states = unsafe { &mut *span.states().as_ptr().cast_mut().cast::<[[u8; 128]; 32]>() };
    // In chunks whose counts fit a byte, which lets the compiler use vectors throughout.
    let free_chunk = |chunk: &mut [u8; 128]| {
        chunk.iter_mut().fold(0_u8, |taken_count, state| {
            *state &= !dead.0;
            taken_count + u8::from(*state != 0)
        })
    };
    states.iter_mut().map(free_chunk).map(usize::from).sum()
}

/// Returns how many slots stay taken, and whether any of them waits for its destructor.
///
/// # Safety
/// The span is the caller's, and nothing can reach its objects of the color `dead`.
unsafe fn free_each_object(span: Span, dead: Color) -> (usize, bool) {
    let (size, is_finalized) = (span.object_size(), span.holds(Kind::Finalized));
    let (mut taken_count, mut has_pending) = (0, false);
    for (address, state) in span.slots() {
        // SAFETY: the slot is dead, and in a finalized span it has had a trailer since its refill.
        unsafe {
            if !state.has_color(dead) {
                let is_pending = state.is_destructor_pending();
                has_pending |= is_pending;
                taken_count += usize::from(is_pending || !state.is_free());
            } else if is_finalized && class::get_trailer(address, size).read().is_some() {
                state.set_destructor_pending();
                (taken_count, has_pending) = (taken_count + 1, true);
            } else {
                destructors::poison(address, size);
                state.set_free();
            }
        }
    }
    (taken_count, has_pending)
}
