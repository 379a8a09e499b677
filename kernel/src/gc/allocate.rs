//! Finding a slot for an object: in this core's cache, in a swept span, in a new one, or by
//! collecting. The other users of memory also collect through here when they run out.

use super::barrier::Reference;
use super::handle::Handle;
use super::heap::arena::{self, Granule, Kind, SPAN_SIZE, Span};
use super::heap::class::{self, ObjectClass};
use super::heap::{cache, colors, spans};
use super::stats::CYCLE_COUNT;
use super::trace::marker;
use super::{cycle, destructors, pacer, roots, sweep};
use crate::cpu::{PreemptOff, can_block};
use crate::memory::collector_hooks::{self, CollectorHooks};
use crate::memory::{self, OutOfMemory};
use crate::sched::{packing, report};
use core::num::NonZeroU32;
use core::sync::atomic::Ordering::Relaxed;
use gokern_structures::collector::RootSlot;

/// How many collections one allocation may ask for. Others may take what the first frees, and
/// destructors can drop the roots of further objects.
const MAX_COLLECTIONS: usize = 4;

static HOOKS: CollectorHooks = CollectorHooks {
    assist_allocation: cycle::assist_allocation,
    retry_after_collection,
    request_collection: cycle::request_collection,
    for_each_object: arena::for_each_object,
};

/// A root for a new, black object. The object is uninitialized, except that its trailer is `None`,
/// so the root names the leaf scanner.
#[inline(always)]
pub fn allocate_object(class: ObjectClass) -> Handle {
    let (off, root) = roots::find_free_slot();
    let cache = class.span_class.map(|span_class| cache::get_local(&off, span_class));
    match cache.and_then(|cache| cache.take_slot(class.size)) {
        // SAFETY: the root slot is free while `off` lives, and the object was just allocated.
        Some(address) => unsafe { register_object(&off, root, address) },
        // The class is passed in parts, so that the fast path need not store it.
        None => allocate_slowly(off, root, class.kind, class.size, class.span_class),
    }
}

/// # Safety
/// The caller owns slot `root`. It has allocated the object at `address` since `_off` was entered,
/// so no collection has seen the object without a root.
#[inline(always)]
unsafe fn register_object(_off: &PreemptOff, root: u32, address: usize) -> Handle {
    let reference = Reference { object: Granule::at(address), scanner: marker::get_leaf_scanner() };
    // SAFETY: the caller's promise. No object is in span 0.
    unsafe {
        roots::get_slot(root).set_reference(reference.to_bits());
        Handle::from_parts(NonZeroU32::new_unchecked(reference.object.0), root)
    }
}

#[cold]
fn allocate_slowly(
    off: PreemptOff,
    root: u32,
    kind: Kind,
    size: usize,
    span_class: Option<usize>,
) -> Handle {
    // SAFETY: the slot is free while `off` lives. This keeps it until there is an object.
    unsafe { roots::get_slot(root) }.set_reference(RootSlot::NULL_REFERENCE);
    drop(off);
    collector_hooks::install(&HOOKS);
    if kind == Kind::Finalized && can_block() {
        destructors::throttle_allocator();
    }
    let (class, mut collection_count) = (ObjectClass { kind, size, span_class }, 0);
    loop {
        match span_class.map_or_else(|| allocate_large(class), |it| allocate_small(class, it)) {
            Ok(Allocation { off, address, reserved_bytes }) => {
                // SAFETY: the slot was taken above, and `off` has lived since the allocation.
                let handle = unsafe { register_object(&off, root, address) };
                pacer::record_allocation(reserved_bytes);
                drop(off);
                cycle::assist_allocation(reserved_bytes);
                return handle;
            }
            Err(OutOfMemory) if collection_count < MAX_COLLECTIONS && collect_for_object(size) => {
                collection_count += 1
            }
            Err(OutOfMemory) => report::out_of_memory(size, "the collected heap"),
        }
    }
}

struct Allocation {
    off: PreemptOff,
    address: usize,
    /// The size of this slot and of those that were reserved with it.
    reserved_bytes: usize,
}

fn allocate_small(class: ObjectClass, span_class: usize) -> Result<Allocation, OutOfMemory> {
    let mut new_span: Option<Span> = None;
    loop {
        let off = PreemptOff::enter();
        let cache = cache::get_local(&off, span_class);
        if let Some(span) = new_span.take() {
            span.dedicate(&off, class.kind, class.size, span);
            spans::push_partial(span_class, span);
        }
        if cache.is_exhausted() {
            let Some(span) = spans::pop_partial(span_class) else {
                drop(off);
                new_span = take_spans_or_sweep(1)?;
                continue;
            };
            // SAFETY: only swept spans of this class are listed, and no pause has come between.
            unsafe { cache.set_span(span, class.size) };
        }
        let reserved = cache.refill(&off, class.size);
        // SAFETY: the slots have just been reserved.
        reserved
            .clone()
            .step_by(class.size)
            .for_each(|address| unsafe { clear_trailer(class, address) });
        if let Some(address) = cache.take_slot(class.size) {
            return Ok(Allocation { off, address, reserved_bytes: reserved.len() });
        }
    }
}

fn allocate_large(class: ObjectClass) -> Result<Allocation, OutOfMemory> {
    if class.size > memory::bytes_total() {
        return Err(OutOfMemory);
    }
    let span_count = class.size / SPAN_SIZE;
    let first = loop {
        if let Some(first) = take_spans_or_sweep(span_count)? {
            break first;
        }
    };
    // The sweeper ignores these, since they name another span as their first.
    first
        .run(span_count)
        .skip(1)
        .for_each(|span| span.dedicate(&PreemptOff::enter(), class.kind, class.size, first));
    let off = PreemptOff::enter();
    first.dedicate(&off, class.kind, class.size, first);
    first.states()[0].set_color(colors::get_black(&off));
    // SAFETY: the spans have just been taken.
    unsafe { clear_trailer(class, first.start()) };
    Ok(Allocation { off, address: first.start(), reserved_bytes: class.size })
}

/// Takes `count` adjacent spans, with frames. But it sweeps a span and returns `None` where that
/// could spare the heap from growing.
fn take_spans_or_sweep(count: usize) -> Result<Option<Span>, OutOfMemory> {
    if let Some(first) = spans::take_mapped(count) {
        return Ok(Some(first));
    }
    if sweep::sweep_next_span() {
        return Ok(None);
    }
    let take = || spans::take_any(count).ok();
    let taken = packing::with_stack_packing(count * SPAN_SIZE, take).or_else(|| {
        // The frames that it lacks may be those of other free spans.
        spans::trim_to(0);
        take()
    });
    taken.map(Some).ok_or(OutOfMemory)
}

/// # Safety
/// The slot at `address` is the caller's, and has this `class`.
#[inline]
unsafe fn clear_trailer(class: ObjectClass, address: usize) {
    if class.kind == Kind::Finalized {
        // SAFETY: the caller's promise.
        unsafe { class::get_trailer(address, class.size).write(None) };
    }
}

/// Collects for an object of `size` bytes, and returns whether that left enough to go on with.
fn collect_for_object(size: usize) -> bool {
    if !cycle::can_collect() || size > memory::bytes_total() {
        return false;
    }
    let is_thrashing = pacer::record_exhaustion(CYCLE_COUNT.load(Relaxed) as usize);
    let in_use = pacer::get_in_use_bytes();
    let has_dropped = collect_and_drop();
    // Or their memory would not count as spare.
    memory::stack::pool::release_idle();
    let (live, min_spare) = (pacer::get_live_bytes(), pacer::get_min_spare_bytes());
    if is_thrashing && live + min_spare > in_use {
        return false;
    }
    has_dropped && !is_thrashing
        || pacer::get_spare_bytes() + pacer::get_in_use_bytes() >= live + size + min_spare
}

/// See [`CollectorHooks::retry_after_collection`].
fn retry_after_collection(bytes: usize, attempt: &mut dyn FnMut() -> bool) {
    if bytes > memory::bytes_total() || !cycle::can_collect() {
        return;
    }
    let mut trim_and_attempt = || {
        spans::trim_to(0);
        memory::stack::pool::release_idle();
        attempt()
    };
    let (mut collection_count, mut has_dropped) = (0, true);
    while !trim_and_attempt() && has_dropped && collection_count < MAX_COLLECTIONS {
        (collection_count, has_dropped) = (collection_count + 1, collect_and_drop());
    }
}

/// Returns whether any destructor ran, so that another collection could free more.
fn collect_and_drop() -> bool {
    let dropped_count = destructors::get_dropped_count();
    cycle::collect();
    destructors::wait_while_progressing();
    destructors::get_dropped_count() != dropped_count
}
