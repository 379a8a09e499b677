//! The root table: a slot for each `Gc` that is not an edge.
//!
//! The slots fill spans of the collected heap, so a granule index names one. Each core takes free
//! slots from one span at a time, with a cursor. Any core releases a slot, by storing zero in it.
//! So cloning and dropping a `Gc` take no lock and no locked instruction, and do not write to a
//! cache line that other users of the object share.

use super::heap::arena::{GRANULE, Granule, Kind, SPAN_SIZE, Span, SpanQueue};
use super::heap::spans;
use crate::cpu::{PreemptOff, SpinLock};
use crate::memory::collector_hooks;
use crate::sched::{packing, report};
use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::MAX_CORES;
use gokern_structures::collector::RootSlot;

const _: () = assert!(size_of::<RootSlot>() == GRANULE);
const SLOTS_PER_SPAN: usize = SPAN_SIZE / GRANULE;
/// How many taken slots a search skips before it allows preemption.
const MAX_SKIPPED_SLOTS: usize = 256;

/// A span is worth searching if `MIN_FREE_SAMPLES` of `SAMPLE_COUNT` slots are free. The stride
/// is odd, so that it does not follow a period in the pattern of use.
const SAMPLE_COUNT: usize = 16;
const MIN_FREE_SAMPLES: usize = SAMPLE_COUNT / 4;
const SAMPLE_STRIDE: usize = SLOTS_PER_SPAN / SAMPLE_COUNT + 1;

/// The index of the next slot that a core examines, in a span that no other core takes slots
/// from. At a multiple of [`SLOTS_PER_SPAN`], it is at the end of that span, or has none if zero.
#[repr(align(128))]
struct Cursor(Cell<u32>);

// SAFETY: only its own core uses a cursor, with preemption off.
unsafe impl Sync for Cursor {}

#[unsafe(link_section = ".bss.gokern.unscanned")]
static CURSORS: [Cursor; MAX_CORES] = [const { Cursor(Cell::new(0)) }; _];

/// The spans that no cursor is in, and when to add one.
struct IdleSpans {
    queue: SpanQueue,
    /// Rises by one for each full span that a search meets, and falls by three for each other.
    miss_count: usize,
    /// How many spans to add before searching again.
    growth_credit: usize,
}

static IDLE_SPANS: SpinLock<IdleSpans> =
    SpinLock::new(IdleSpans { queue: SpanQueue::EMPTY, miss_count: 0, growth_credit: 0 });
static SPAN_COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn get_table_bytes() -> usize {
    SPAN_COUNT.load(Relaxed) * SPAN_SIZE
}

/// # Safety
/// `index` is in a span of the root table for as long as the result is used. It is while the
/// slot is taken or linked, and while marking is on.
#[inline(always)]
pub unsafe fn get_slot(index: u32) -> &'static RootSlot {
    // SAFETY: the caller's promise. Such a span is mapped, and was zeroed before its first use.
    unsafe { &*core::ptr::with_exposed_provenance(Granule(index).start()) }
}

/// The slots of `span`.
///
/// # Safety
/// As for [`get_slot`].
pub unsafe fn get_slots(span: Span) -> &'static [RootSlot; SLOTS_PER_SPAN] {
    // SAFETY: as in `get_slot`.
    unsafe { &*core::ptr::with_exposed_provenance(span.start()) }
}

/// The index of a free slot, which stays free and in the table while the token lives. It is
/// never below [`SLOTS_PER_SPAN`]. The caller takes the slot by storing a reference in it.
#[inline(always)]
pub fn find_free_slot() -> (PreemptOff, u32) {
    let off = PreemptOff::enter();
    let cursor = &CURSORS[off.core()].0;
    let index = cursor.get();
    // SAFETY: a cursor that is not at the end of its span is in the table.
    if !is_span_boundary(index) && unsafe { get_slot(index) }.is_free() {
        cursor.set(index + 1);
        return (off, index);
    }
    search_for_free_slot(off)
}

#[inline(always)]
fn is_span_boundary(index: u32) -> bool {
    (index as usize).is_multiple_of(SLOTS_PER_SPAN)
}

#[cold]
fn search_for_free_slot(mut off: PreemptOff) -> (PreemptOff, u32) {
    let mut next_span = None;
    loop {
        let cursor = &CURSORS[off.core()].0;
        let mut index = cursor.get();
        if is_span_boundary(index) {
            let ended = (index != 0).then(|| Span::around(Granule(index - 1).start())).flatten();
            let Some(span) = ended.filter(|&span| has_room(span)).or_else(|| next_span.take())
            else {
                drop(off);
                next_span = Some(take_span());
                off = PreemptOff::enter();
                continue;
            };
            ended.filter(|&ended| ended != span).inspect(|&it| IDLE_SPANS.lock().queue.push(it));
            index = Granule::at(span.start()).0;
        }
        // It is left over if this goroutine has moved to a core whose span has room.
        next_span.take().inspect(|&span| IDLE_SPANS.lock().queue.push(span));
        for _ in 0..MAX_SKIPPED_SLOTS {
            cursor.set(index + 1);
            // SAFETY: `index` is in the cursor's span.
            if unsafe { get_slot(index) }.is_free() {
                return (off, index);
            }
            index += 1;
            if is_span_boundary(index) {
                break;
            }
        }
        drop(off);
        off = PreemptOff::enter();
    }
}

/// `span` is the caller's, or its core's.
fn has_room(span: Span) -> bool {
    // SAFETY: only `free_unused_spans` takes a span out of the table, and only an idle one.
    let samples = unsafe { get_slots(span) }.iter().step_by(SAMPLE_STRIDE);
    samples.filter(|slot| slot.is_free()).count() >= MIN_FREE_SAMPLES
}

/// An idle span with room, or a new one. The table grows by a quarter when over three quarters
/// of the idle spans are full, which keeps the search's amortized cost constant.
fn take_span() -> Span {
    loop {
        let mut idle = IDLE_SPANS.lock();
        if idle.miss_count > idle.queue.span_count() {
            (idle.miss_count, idle.growth_credit) = (0, idle.queue.span_count().div_ceil(4));
        }
        let Some(span) = (idle.growth_credit == 0).then(|| idle.queue.pop()).flatten() else {
            idle.growth_credit = idle.growth_credit.saturating_sub(1);
            drop(idle);
            return grow_table();
        };
        if has_room(span) {
            idle.miss_count = idle.miss_count.saturating_sub(3);
            return span;
        }
        idle.miss_count += 1;
        idle.queue.push(span);
    }
}

/// A new span. If memory has run out, any idle span with a free slot will do.
fn grow_table() -> Span {
    let attempt = || {
        create_span()
            .or_else(|| take_idle_spans(|slots| slots.iter().any(RootSlot::is_free)).next())
    };
    attempt()
        .or_else(|| collector_hooks::retry_after_collection(SPAN_SIZE, attempt))
        .unwrap_or_else(|| report::out_of_memory(SPAN_SIZE, "the collector's root table"))
}

fn create_span() -> Option<Span> {
    let span = packing::with_stack_packing(SPAN_SIZE, || spans::take_any(1).ok())?;
    // SAFETY: the span was just taken, with its frames. `dedicate` publishes the zeros.
    unsafe { core::ptr::with_exposed_provenance_mut::<u8>(span.start()).write_bytes(0, SPAN_SIZE) };
    span.dedicate(&PreemptOff::enter(), Kind::Roots, GRANULE, span);
    SPAN_COUNT.fetch_add(1, Relaxed);
    Some(span)
}

/// Examines each idle span once, and takes those whose slots satisfy `predicate`.
fn take_idle_spans(predicate: fn(&[RootSlot]) -> bool) -> impl Iterator<Item = Span> {
    let span_count = IDLE_SPANS.lock().queue.span_count();
    core::iter::from_fn(|| IDLE_SPANS.lock().queue.pop()).take(span_count).filter(move |&span| {
        // SAFETY: the span has left the queue, so nothing else takes it out of the table.
        let is_taken = predicate(unsafe { get_slots(span) });
        if !is_taken {
            IDLE_SPANS.lock().queue.push(span);
        }
        is_taken
    })
}

/// Gives the idle spans in which every slot is free back to the heap.
///
/// # Safety
/// Marking is off, and does not begin during the call.
pub unsafe fn free_unused_spans() {
    for span in take_idle_spans(|slots| slots.iter().all(RootSlot::is_free)) {
        SPAN_COUNT.fetch_sub(1, Relaxed);
        // SAFETY: the span is ours, so its slots stay free. No marker is reading it.
        unsafe { spans::release(span, 1) };
    }
}
