//! The spans that no core is allocating from: free ones, and swept ones with room.

use super::arena::{self, MAX_BYTES, SPAN_SIZE, Span, SpanQueue};
use super::class::{self, SPAN_CLASS_COUNT};
use crate::cpu::{Lazy, SpinLock};
use crate::memory::{self, OutOfMemory};
use alloc::vec;
use gokern_structures::free_pages::FreePages;

/// For each span class, the swept spans that have a free slot.
static PARTIAL: SpinLock<[SpanQueue; SPAN_CLASS_COUNT]> = SpinLock::new([SpanQueue::EMPTY; _]);

/// The free spans by index, with frames or without.
fn get_free_spans() -> &'static SpinLock<FreePages<'static>> {
    static FREE: Lazy<SpinLock<FreePages<'static>>> = Lazy::new();
    FREE.get_or(|| {
        let words = FreePages::words_for(get_span_limit());
        SpinLock::new(FreePages::new(vec![0; words].leak(), vec![[0; 3]; 2 * words].leak()))
    })
}

/// Twice what memory could fill, for the gaps between large objects.
fn get_span_limit() -> usize {
    (2 * memory::bytes_total()).min(MAX_BYTES - SPAN_SIZE) / SPAN_SIZE
}

/// The memory that the heap leaves for stacks and for the marker's own needs.
pub fn get_reserved_bytes() -> usize {
    memory::bytes_total() / 32
}

/// Takes the lowest `len` adjacent spans that are free, if they all have their frames.
/// Returns the first.
pub fn take_mapped(len: usize) -> Option<Span> {
    let first = Span::from_index(get_free_spans().lock().take_run(len)?)?;
    if first.run(len).all(Span::is_mapped) {
        return Some(first);
    }
    // SAFETY: they have just been taken.
    unsafe { release(first, len) };
    None
}

/// Like [`take_mapped`], but lengthens the heap and takes frames as it must.
pub fn take_any(len: usize) -> Result<Span, OutOfMemory> {
    memory::reclaiming(|| take_within_free_memory(len))
}

fn take_within_free_memory(len: usize) -> Result<Span, OutOfMemory> {
    let first = loop {
        let mut free = get_free_spans().lock();
        if let Some(first) = free.take_run(len).and_then(Span::from_index) {
            break first;
        }
        if arena::get_span_count() == get_span_limit()
            || memory::bytes_free() < get_reserved_bytes()
        {
            return Err(OutOfMemory);
        }
        // Span 0 is reserved.
        let index = arena::extend()?.index();
        free.release(index.max(1)..index + 1);
    };
    let missing = first.run(len).filter(|span| !span.is_mapped()).count() * SPAN_SIZE;
    let has_room = missing == 0 || memory::bytes_free() >= missing + get_reserved_bytes();
    // SAFETY: the spans have just been taken.
    unsafe {
        if !has_room || first.run(len).any(|span| span.map().is_err()) {
            release(first, len);
            return Err(OutOfMemory);
        }
    }
    Ok(first)
}

/// Frees `len` spans from `first`. They keep their frames.
///
/// # Safety
/// They are the caller's, and hold no object.
pub unsafe fn release(first: Span, len: usize) {
    first.run(len).for_each(Span::vacate);
    get_free_spans().lock().release(first.index()..first.index() + len);
}

/// Takes the frames of free spans, highest first, until the heap has at most `bytes`.
pub fn trim_to(bytes: usize) {
    for span in Span::all().rev().take_while(|_| arena::bytes_mapped() > bytes) {
        let index = span.index();
        if span.object_size() == 0
            && span.is_mapped()
            && get_free_spans().lock().take_exactly(index..index + 1)
        {
            // SAFETY: it was free, and is now ours.
            unsafe {
                if span.is_mapped() {
                    span.unmap();
                }
                release(span, 1);
            }
        }
    }
}

/// Lists a swept span that has free slots.
pub fn push_partial(span_class: usize, span: Span) {
    PARTIAL.lock()[span_class].push(span);
}

pub fn pop_partial(span_class: usize) -> Option<Span> {
    PARTIAL.lock()[span_class].pop()
}

/// Empties the lists, since every span must be swept again.
pub fn clear_partial() {
    *PARTIAL.lock() = [SpanQueue::EMPTY; _];
}

/// Frees a span that has no taken slot, or lists one that has a free slot.
///
/// # Safety
/// The span is the caller's, and has `taken_count` taken slots. It is swept, or marking is on.
pub unsafe fn release_swept(span: Span, taken_count: usize) {
    let size = span.object_size();
    if taken_count == 0 {
        // SAFETY: the caller's promise, and it holds no object.
        unsafe { release(span, size.div_ceil(SPAN_SIZE)) };
    } else if taken_count < SPAN_SIZE / size {
        class::get_span_class(span.kind(), size)
            .inspect(|&span_class| push_partial(span_class, span));
    }
}
