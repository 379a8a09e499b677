//! Each core's free blocks. Allocating from them takes no lock and no locked
//! instruction. Interrupt handlers never allocate.

use super::span;
use crate::cpu::PreemptOff;
use crate::memory;
use core::cell::Cell;
use core::ptr::NonNull;
use gokern_abi::MAX_CORES;
use gokern_structures::size_class::{self, SizeClass};

/// A bin holds at most this many bytes, and trades half of them at a time.
const BIN_BYTES: usize = 32 << 10;

/// Free blocks of one class, linked through their first words.
struct Bin {
    first: Cell<Option<NonNull<u8>>>,
    bytes: Cell<usize>,
}

#[repr(align(128))]
pub struct Cache([Bin; size_class::COUNT]);

// SAFETY: a cache is reached through `of`, by its own core with preemption off, or
// through `flush_all`, while that core is stopped.
unsafe impl Sync for Cache {}

#[unsafe(link_section = ".bss.gokern.unscanned")]
static CACHES: [Cache; MAX_CORES] =
    [const { Cache([const { Bin { first: Cell::new(None), bytes: Cell::new(0) } }; _]) }; _];

#[inline]
pub fn of(off: &PreemptOff) -> &Cache {
    &CACHES[off.core()]
}

/// Returns every cached block to its span.
///
/// # Safety
/// Preemption is off, and the other cores are stopped outside the heap.
pub unsafe fn flush_all() {
    for cache in &CACHES[..crate::cpu::online()] {
        let stocked = SizeClass::all().filter(|class| cache.0[class.index()].bytes.get() != 0);
        stocked.for_each(|class| cache.flush(class, usize::MAX));
    }
}

impl Cache {
    #[inline]
    pub fn take(&self, class: SizeClass) -> Option<NonNull<u8>> {
        self.pop(class).or_else(|| self.refill(class))
    }

    /// # Safety
    /// `block` was taken with this class, on any core, and is not used again.
    #[inline]
    pub unsafe fn give(&self, class: SizeClass, block: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.push(class, block) };
        if self.0[class.index()].bytes.get() > BIN_BYTES {
            self.flush(class, batch(class));
        }
    }

    /// # Safety
    /// As for [`Self::give`].
    #[inline]
    unsafe fn push(&self, class: SizeClass, block: NonNull<u8>) {
        let bin = &self.0[class.index()];
        // SAFETY: every block has room and alignment for a pointer.
        unsafe { block.cast().write(bin.first.replace(Some(block))) };
        bin.bytes.update(|bytes| bytes + class.size());
    }

    #[inline]
    pub fn pop(&self, class: SizeClass) -> Option<NonNull<u8>> {
        let bin = &self.0[class.index()];
        let block = bin.first.get()?;
        // SAFETY: `push` wrote the link.
        bin.first.set(unsafe { block.cast().read() });
        bin.bytes.update(|bytes| bytes - class.size());
        Some(block)
    }

    #[cold]
    fn refill(&self, class: SizeClass) -> Option<NonNull<u8>> {
        // SAFETY: `span::take` hands over blocks of this class.
        let receive = |block| unsafe { self.push(class, block) };
        memory::reclaiming(|| span::take(class, batch(class), receive)).ok()?;
        self.pop(class)
    }

    #[cold]
    fn flush(&self, class: SizeClass, count: usize) {
        // SAFETY: a bin holds only free blocks of its class.
        unsafe { span::give(class, core::iter::from_fn(|| self.pop(class)).take(count)) };
    }
}

/// Bounded in count too, since preemption is off while a batch moves.
fn batch(class: SizeClass) -> usize {
    (BIN_BYTES / 2 / class.size()).min(64)
}
