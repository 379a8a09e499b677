//! Packing: a suspended stack's few hundred live bytes move to the heap, and its
//! pages and page table are freed. The first touch, by whoever resumes it or has
//! borrowed from it, faults and brings the bytes back to the same addresses.
//!
//! The packer keeps a stack from running by taking its context, as a dispatcher would.

use super::slot::Slot;
use super::{Stack, commit, layout_lock, pool};
use crate::arch::context::Context;
use crate::arch::paging::{self, LEAF_SPAN, PAGE_SIZE, Use, physical_to_pointer};
use crate::arch::stop::GUARD_MARGIN;
use crate::cpu::PreemptOff;
use crate::memory::{OutOfMemory, frames, heap, tlb};
use arrayvec::ArrayVec;
use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// How many stacks share one TLB flush, and how many slots are searched for them.
const BATCH: usize = 32;
const SEARCHED: usize = 4096;
/// Stacks with more in use than this are left alone.
const MAX_LIVE: usize = 4 * PAGE_SIZE;

/// Where the search resumes, so that each stack is packed once in a round.
static HAND: AtomicUsize = AtomicUsize::new(0);

/// The frames that stacks had when a search last found little to pack, or zero.
static FRUITLESS_AT: AtomicUsize = AtomicUsize::new(0);
/// The frames that were free then.
static FREE_WHEN_FRUITLESS: AtomicUsize = AtomicUsize::new(0);
/// How many slots have been searched since a batch last found much.
static SEARCHED_IN_VAIN: AtomicUsize = AtomicUsize::new(0);

/// Whether, with `bytes` more in use, under a quarter of memory is free, and stacks take
/// half as much as is. After a fruitless search they must first change by an eighth of
/// what is free, or that must halve.
#[inline]
pub fn is_wanted(bytes: usize) -> bool {
    let free = frames::free().saturating_sub(bytes / PAGE_SIZE);
    let stacks = super::bytes_used() / PAGE_SIZE;
    free < frames::total() / 4
        && stacks > free / 2
        && (stacks.abs_diff(FRUITLESS_AT.load(Relaxed)) > free / 8
            || frames::free() < FREE_WHEN_FRUITLESS.load(Relaxed) / 2)
}

/// How many slots a search passes before it is back where it began.
pub fn slot_count() -> usize {
    Slot::count_used()
}

/// A stack whose context the packer holds.
struct Taken {
    stack: &'static Stack,
    context: Context,
}

/// A taken stack with a block to move to, and what is needed of its header once unmapped.
struct Move {
    slot: Slot,
    committed: usize,
    context: Context,
    copy: NonNull<u8>,
}

/// The addresses that are copied: from the saved `rsp` to the end of the header.
fn live_part(top: usize, stack_pointer: usize) -> (usize, Layout) {
    let start = stack_pointer & !(align_of::<Stack>() - 1);
    let layout = Layout::from_size_align(top + size_of::<Stack>() - start, align_of::<Stack>());
    (start, layout.expect("a stack is far smaller than memory"))
}

/// Packs a batch of the suspended stacks that `may_pack`, and returns how many slots it
/// searched for them. The caller holds no lock.
pub fn pack_some(off: &PreemptOff, may_pack: impl Fn(&Stack) -> bool) -> usize {
    let (taken, searched) = take_batch(may_pack);
    let mut moves = ArrayVec::<_, BATCH>::new();
    for Taken { stack, context } in taken {
        let (slot, committed) = (stack.slot(), stack.committed.get());
        match heap::allocate(live_part(stack.top(), context.stack_pointer()).1, off) {
            Some(copy) => moves.push(Move { slot, committed, context, copy }),
            None => stack.put_context(context),
        }
    }
    note_yield(moves.len());
    if !moves.is_empty() {
        let _layout = layout_lock();
        for Move { slot, .. } in &moves {
            // SAFETY: nothing runs on the stack, and a borrower's fault waits for the lock.
            unsafe { slot.top_leaf() }.expect("it is mapped").unmap();
        }
        tlb::flush_everywhere(off);
        // SAFETY: as just done.
        moves.into_iter().for_each(|next| unsafe { next.finish() });
    }
    searched
}

impl Move {
    /// # Safety
    /// The caller holds the layout lock, has unmapped the stack, and has flushed every TLB.
    unsafe fn finish(self) {
        let Self { slot, committed, context, copy } = self;
        let top = slot.header().addr().get();
        let (start, layout) = live_part(top, context.stack_pointer());
        // SAFETY: no core can reach the pages now, except through the physical map.
        // The copy has room for them, and ends with the header.
        unsafe {
            let leaf = slot.top_leaf().expect("it was mapped");
            for (address, len) in pieces(start, layout.size()) {
                let from = physical_to_pointer(leaf.unmapped_frame(address) + address % PAGE_SIZE);
                copy.add(address - start).as_ptr().copy_from_nonoverlapping(from, len);
            }
            // The copy describes the stack as it will come back: without its unused pages.
            let header = copy.add(layout.size()).cast::<Stack>().sub(1);
            let lowest = committed.max((start - GUARD_MARGIN) & !(PAGE_SIZE - 1));
            header.as_ref().committed.set(lowest);
            let frame = copy.add(context.stack_pointer() - start).cast();
            Context::from_raw(frame).set_guard(lowest + GUARD_MARGIN);
            header.as_ref().put_context(context);
            let pages = (committed..top).step_by(PAGE_SIZE);
            let table = core::iter::once_with(|| leaf.take_table());
            pool::free_frames(pages.map(|page| leaf.unmapped_frame(page)).chain(table));
            slot.set_packed(header);
        }
    }
}

/// A search is fruitless once a whole round of the slots has given only scraps.
fn note_yield(packed: usize) {
    let searched = if packed < BATCH / 4 { SEARCHED_IN_VAIN.load(Relaxed) + SEARCHED } else { 0 };
    let is_fruitless = searched >= Slot::count_used();
    SEARCHED_IN_VAIN.store(if is_fruitless { 0 } else { searched }, Relaxed);
    FREE_WHEN_FRUITLESS.store(frames::free(), Relaxed);
    FRUITLESS_AT.store(if is_fruitless { super::bytes_used() / PAGE_SIZE } else { 0 }, Relaxed);
}

/// Also returns how many slots it searched.
fn take_batch(may_pack: impl Fn(&Stack) -> bool) -> (ArrayVec<Taken, BATCH>, usize) {
    let _layout = layout_lock();
    let (count, mut searched) = (Slot::count_used(), 0);
    let slots = (0..SEARCHED.min(count)).map(|_| {
        searched += 1;
        HAND.store((HAND.load(Relaxed) + 1) % count, Relaxed);
        Slot::nth_used(HAND.load(Relaxed))
    });
    let take = |slot: Slot| {
        // SAFETY: under the lock, a mapped header is written and stays mapped. Once
        // its context is ours, nothing can finish and free the stack.
        let stack = paging::is_mapped(slot.header().addr().get())
            .then(|| unsafe { slot.header().as_ref() })?;
        let context = stack.take_context()?;
        let has_one_leaf = stack.committed.get() / LEAF_SPAN == stack.top() / LEAF_SPAN;
        if has_one_leaf && stack.top() - context.stack_pointer() <= MAX_LIVE && may_pack(stack) {
            return Some(Taken { stack, context });
        }
        stack.put_context(context);
        None
    };
    (slots.filter_map(take).take(BATCH).collect(), searched)
}

/// Brings back the stack around `address`, if it is packed. Returns whether an access
/// that found the page missing should be tried again.
///
/// A fault can call this, since the heap, the frame allocator and the pool touch no
/// stack that can be packed.
pub fn unpack(off: &PreemptOff, address: usize) -> Result<bool, OutOfMemory> {
    let Some(slot) = Slot::containing(address) else { return Ok(false) };
    crate::memory::reclaiming(|| unpack_slot(off, slot, address))
}

/// Changes nothing if it fails.
fn unpack_slot(off: &PreemptOff, slot: Slot, address: usize) -> Result<bool, OutOfMemory> {
    let layout_guard = layout_lock();
    let Some(header) = slot.packed() else { return Ok(paging::is_mapped(address)) };
    let top = slot.header().addr().get();
    // SAFETY: `pack_some` left a whole header there, and the lock makes it ours.
    let (stack_pointer, lowest) =
        unsafe { (header.as_ref().saved_stack_pointer(), header.as_ref().committed.get()) };
    let (start, layout) = live_part(top, stack_pointer);
    // SAFETY: the copy ends with the header.
    let copy: NonNull<u8> = unsafe { header.add(1).cast::<u8>().sub(layout.size()) };

    commit(|frames| {
        let pages_and_table = (top - lowest) / PAGE_SIZE + 2;
        if frames.free() < pages_and_table {
            return Err(OutOfMemory);
        }
        // SAFETY: the pages are unmapped, and each is filled before anyone can see it.
        // The header's comes last, since that is what lets the goroutine run.
        unsafe {
            (lowest..start & !(PAGE_SIZE - 1))
                .step_by(PAGE_SIZE)
                .try_for_each(|page| frames.commit(page))?;
            pieces(start, layout.size()).try_for_each(|(address, len)| {
                let frame = frames.take_highest()? * PAGE_SIZE;
                let to = physical_to_pointer(frame + address % PAGE_SIZE);
                to.copy_from_nonoverlapping(copy.add(address - start).as_ptr(), len);
                frames.map(address & !(PAGE_SIZE - 1), frame, Use::Data)
            })
        }
    })?;
    drop(layout_guard);
    // SAFETY: mapping replaced the slot's note, which was the only pointer to the copy.
    unsafe { heap::free(copy, layout, off) };
    Ok(true)
}

/// Cuts `len` bytes at `start` where pages end, into addresses and lengths.
fn pieces(start: usize, len: usize) -> impl Iterator<Item = (usize, usize)> {
    let end = start + len;
    let pages = (start & !(PAGE_SIZE - 1)..end).step_by(PAGE_SIZE);
    pages.map(move |page| (page.max(start), (page + PAGE_SIZE).min(end) - page.max(start)))
}
