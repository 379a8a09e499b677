//! Each core's allocation caches (Go's `mcache`): adjacent slots that are already black, and are
//! handed out in order.
//!
//! Every cache is flushed at mark start and at mark termination. Its reserved but unallocated
//! slots are unreachable, and a later sweep frees them.

use super::arena::{Granule, SPAN_SIZE, Span};
use super::class::SPAN_CLASS_COUNT;
use super::colors;
use crate::cpu::{self, PreemptOff};
use core::cell::Cell;
use core::ops::Range;
use gokern_abi::MAX_CORES;

/// How many taken slots one refill skips, with preemption off, in search of a free one.
const MAX_SKIPPED_SLOTS: usize = 256;
/// A refill reserves slots until they come to this many bytes.
const REFILL_BYTES: usize = 4096;

/// A position in one span. Invariant: `next <= end <= limit`, each the start of a slot or the
/// end of the last. The slots before `end` are taken.
pub struct AllocationCache {
    next: Cell<usize>,
    end: Cell<usize>,
    limit: Cell<usize>,
}

#[repr(align(128))]
struct CoreCaches([AllocationCache; SPAN_CLASS_COUNT]);

// SAFETY: they are reached through `get_local`, by their own core with preemption off, or
// through `flush_all`, while that core is stopped.
unsafe impl Sync for CoreCaches {}

#[unsafe(link_section = ".bss.gokern.unscanned")]
// SAFETY: zero is valid for every cell.
static CACHES: [CoreCaches; MAX_CORES] = unsafe { core::mem::zeroed() };

#[inline]
pub fn get_local(off: &PreemptOff, span_class: usize) -> &AllocationCache {
    &CACHES[off.core()].0[span_class]
}

/// # Safety
/// The world is stopped.
pub unsafe fn flush_all() {
    let caches = CACHES[..cpu::online()].iter().flat_map(|caches| &caches.0);
    caches.filter(|cache| cache.limit.get() != 0).for_each(|cache| cache.reset_to(0..0));
}

impl AllocationCache {
    /// The address of the next slot. `size` is the span class's, here and below.
    #[inline]
    pub fn take_slot(&self, size: usize) -> Option<usize> {
        let slot = self.next.get();
        (slot != self.end.get()).then(|| self.next.replace(slot + size))
    }

    /// Whether its span has no more slots to examine.
    pub fn is_exhausted(&self) -> bool {
        self.next.get() == self.limit.get()
    }

    /// Continues in `span`.
    ///
    /// # Safety
    /// The span is the caller's, is swept, and is dedicated to this cache's span class.
    pub unsafe fn set_span(&self, span: Span, size: usize) {
        self.reset_to(span.start()..span.start() + SPAN_SIZE / size * size);
    }

    fn reset_to(&self, slots: Range<usize>) {
        self.next.set(slots.start);
        self.end.set(slots.start);
        self.limit.set(slots.end);
    }

    /// If the cache is empty, reserves the span's next free slots. Returns the addresses that it
    /// reserved, which may be none.
    pub fn refill(&self, off: &PreemptOff, size: usize) -> Range<usize> {
        let (mut address, limit) = (self.end.get(), self.limit.get());
        if self.next.get() != address {
            return 0..0;
        }
        // SAFETY: each use follows a check that `address` is below `limit`, and so in the span.
        let get_state = |address| unsafe { Granule::at(address).state() };
        let stop = limit.min(address + MAX_SKIPPED_SLOTS * size);
        while address < stop && !get_state(address).is_free() {
            address += size;
        }
        let (first, stop, black) =
            (address, limit.min(address + REFILL_BYTES), colors::get_black(off));
        while address < stop && get_state(address).is_free() {
            get_state(address).set_color(black);
            address += size;
        }
        self.next.set(first);
        self.end.set(address);
        first..address
    }
}
