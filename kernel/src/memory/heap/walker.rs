//! Finding the heap's live blocks while the world is stopped.
//!
//! Every range that a walker returns is fully mapped, even if a goroutine was preempted
//! while it allocated, moved or freed a block: see `pages`.

use super::extent::{Extent, SPAN_SIZE};
use super::owners::OwnerTable;
use super::span::Span;
use super::{cache, slots};
use crate::arch::paging;
use crate::cpu::PreemptOff;
use core::marker::PhantomData;
use core::ops::Range;

/// Proof that every taken block is live: none sits in a cache.
pub struct HeapWalker<'a> {
    /// A copy, which saves each look-up a load.
    owners: OwnerTable,
    _off: PhantomData<&'a PreemptOff>,
}

/// Whether `range` can still be read, if it was part of a block that may since have been freed or
/// moved. Only a block of scattered frames is ever unmapped, and its slot is mapped from the start.
#[inline]
pub fn is_still_mapped(range: &Range<usize>) -> bool {
    #[cold]
    #[inline(never)]
    fn is_mapped(address: usize) -> bool {
        paging::is_mapped(address)
    }
    !slots::REGION.contains(&range.start) || is_mapped(range.end - 1)
}

impl<'a> HeapWalker<'a> {
    /// # Safety
    /// The world is stopped, and nothing is allocated or freed during a call to this.
    /// Between calls it may be, and what that leaves in a cache then counts as live.
    pub unsafe fn take(_off: &'a PreemptOff) -> Self {
        // SAFETY: cores stop only with preemption on, so outside their caches.
        unsafe { cache::flush_all() };
        Self { owners: *OwnerTable::get(), _off: PhantomData }
    }

    /// The live block that holds `address`, which may be any number.
    ///
    /// While `realloc` unmaps a block's old addresses, they yield the block at its new
    /// address. Only then does the range not contain `address`.
    #[inline(always)]
    pub fn block_around(&self, address: usize) -> Option<Range<usize>> {
        match self.owners.find_extent(address).or_else(|| slots::find_extent(address))? {
            Extent::Span { start } => self.get_span(start).block_around(address),
            Extent::Large(block) => Some(block),
        }
    }

    /// Visits every live block, lowest first, except in the spans whose addresses fail `predicate`.
    pub fn for_each_block(
        &self,
        predicate: impl Fn(Range<usize>) -> bool,
        mut visit: impl FnMut(Range<usize>),
    ) {
        let mut visit_extent = |extent| match extent {
            Extent::Span { start } if !predicate(start..start + SPAN_SIZE) => {}
            Extent::Span { start } => self.get_span(start).taken_blocks().for_each(&mut visit),
            Extent::Large(block) => visit(block),
        };
        self.owners.for_each_extent(&mut visit_extent);
        slots::for_each_extent(visit_extent);
    }

    #[inline]
    fn get_span(&self, start: usize) -> &Span {
        // SAFETY: a look-up found a span at `start`. Spans are created and freed with
        // preemption off, so its header is complete, and nothing changes it.
        unsafe { Span::header(start).as_ref() }
    }
}
