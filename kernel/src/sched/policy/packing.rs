//! When parked stacks are packed, and which. `memory::stack::packed` has how.
//!
//! Packing needs a core that holds no lock and is not inside a pause. So it is done by the
//! scheduler, or by a goroutine at a point where it could as well have been preempted.

use crate::cpu::{PreemptOff, can_block};
use crate::memory::collector_hooks::{self, COLLECTION_RESERVE_BYTES};
use crate::memory::stack::{self, Stack, packed, pool};
use crate::memory::{bytes_free, heap};
use crate::sched::state::attention::PACK;
use crate::sched::state::goroutine::{Goroutine, WaitReason};
use crate::sched::state::processor::Local;
use core::alloc::Layout;
use core::ptr::NonNull;

/// A small block gets here only when a core's cache is refilled, with up to this many bytes.
const MIN_ASSIST_BYTES: usize = 16 << 10;

/// If memory is short, has the scheduler pack some stacks when it next runs.
#[inline]
pub(in crate::sched) fn ask(p: Local<'_>) {
    if packed::is_wanted(0) {
        p.raise(PACK);
    }
}

/// [`ask`] for a goroutine that may go on taking memory without ever blocking.
pub(in crate::sched) fn ask_at_once(p: Local<'_>) {
    if packed::is_wanted(0) {
        p.raise(PACK);
        p.reschedule_soon();
        p.core.poison_guard();
    }
}

/// Calls `attempt`, which takes about `bytes`, with stack packing. If the program has a collector,
/// it also collects before it fails, and afterwards does its share of the collector's work.
#[inline]
pub fn making_room<T>(bytes: usize, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let Some(hooks) = collector_hooks::get() else { return with_stack_packing(bytes, attempt) };
    let mut attempt_above_reserve =
        || (bytes_free() >= bytes + COLLECTION_RESERVE_BYTES).then(&mut attempt)?;
    let result = with_stack_packing(bytes, &mut attempt_above_reserve)
        .or_else(|| collector_hooks::retry_after_collection(bytes, attempt_above_reserve))
        .or_else(attempt)?;
    (hooks.assist_allocation)(bytes.max(MIN_ASSIST_BYTES));
    Some(result)
}

/// Calls `attempt`, which takes about `bytes`. If the caller can be preempted, stacks are
/// packed first where that would leave memory short, and for as long as it fails.
#[inline]
pub fn with_stack_packing<T>(bytes: usize, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let with_ease = if packed::is_wanted(bytes) { None } else { attempt() };
    with_ease.or_else(|| with_packing(bytes, &mut attempt))
}

/// [`making_room`] for a block of the heap.
#[cold]
#[inline(never)]
pub fn allocate(layout: Layout) -> Option<NonNull<u8>> {
    making_room(layout.size(), move || heap::allocate_preemptibly(layout))
}

/// [`making_room`] for `bytes` that the caller can do without.
#[inline]
pub fn before_taking(bytes: usize) {
    making_room(bytes, || Some(()));
}

#[cold]
fn with_packing<T>(bytes: usize, attempt: &mut dyn FnMut() -> Option<T>) -> Option<T> {
    let can_help = can_block() && bytes < bytes_free() + stack::bytes_used();
    let mut unsearched = if can_help { packed::slot_count() } else { 0 };
    loop {
        // Packing itself needs a little memory, so it cannot be left until there is none.
        if unsearched == 0 || !packed::is_wanted(bytes) {
            let found = attempt();
            if found.is_some() || unsearched == 0 {
                return found;
            }
        }
        unsearched = unsearched.saturating_sub(pack_batch());
    }
}

/// Frees idle stacks, and packs some others. Returns how many slots it searched.
#[cold]
pub(super) fn pack_batch() -> usize {
    // Freeing these gives way to preemption, so they can pile up. A stack that grows inside
    // the runtime cannot take them back when memory has run out.
    pool::release_idle();
    let off = PreemptOff::enter();
    off.on_system_stack(|| packed::pack_some(&off, may_pack))
}

/// A preempted goroutine is left alone: other cores may be sending its message to the
/// console, where they must not fault.
fn may_pack(stack: &Stack) -> bool {
    // SAFETY: a stack that has a context has a live owner, which the packer keeps suspended.
    let owner = unsafe { &*stack.owner.get().cast::<Goroutine>() };
    !owner.class.is_urgent && !matches!(owner.wait_reason.get(), WaitReason::Preempted)
}
