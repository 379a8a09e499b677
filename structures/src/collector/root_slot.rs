//! One entry of the root table.
//!
//! A slot has two words with one writer each, so no operation needs a locked instruction.
//!
//! | Word | Written by | Zero means |
//! |---|---|---|
//! | `reference` | the `Gc` that owns the slot | no `Gc` owns it |
//! | `next` | the collector | it is in no edge list |
//!
//! An edge list links the slots of the `Gc`s in one `GcMutex`. A slot in a list is not a root:
//! the marker reaches it only through that mutex.

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64};
use core::num::NonZeroU32;

/// The registration of one `Gc` that is not a field of a collected object. Zero is a free slot.
#[derive(Default)]
#[repr(align(16))]
pub struct RootSlot {
    reference: AtomicU64,
    next: AtomicU32,
}

impl RootSlot {
    /// The reference of a slot that is taken but names no object.
    pub const NULL_REFERENCE: u64 = 1 << 32;

    /// Whether the slot can be taken. The result stays `true` until the caller takes it.
    #[inline]
    pub fn is_free(&self) -> bool {
        // In this order: a slot is linked only while a `Gc` owns it, so once `reference` is seen
        // to be zero, every earlier link is visible.
        self.reference.load(Acquire) == 0 && self.next.load(Acquire) == 0
    }

    /// The reference, or zero. Acquires the contents of the object that it names.
    #[inline]
    pub fn get_reference(&self) -> u64 {
        self.reference.load(Acquire)
    }

    /// Takes the slot, changes its reference, or with zero releases it.
    #[inline]
    pub fn set_reference(&self, reference: u64) {
        self.reference.store(reference, Release);
    }

    /// The reference if the slot is a root, and otherwise zero.
    #[inline]
    pub fn get_root(&self) -> u64 {
        // In this order: see `unlink_dead`.
        if self.next.load(Acquire) == 0 { self.get_reference() } else { 0 }
    }

    /// The successor in the edge list, or zero.
    #[inline]
    pub fn get_next(&self) -> u32 {
        self.next.load(Relaxed)
    }

    /// Puts the slot in an edge list before `next`. Returns `false` if it is in a list already.
    #[inline]
    pub fn try_link(&self, next: NonZeroU32) -> bool {
        let is_unlinked = self.get_next() == 0;
        if is_unlinked {
            self.next.store(next.get(), Relaxed);
        }
        is_unlinked
    }

    /// Takes the slot out of its edge list, and returns its successor.
    #[inline]
    pub fn unlink(&self) -> u32 {
        let next = self.get_next();
        self.next.store(0, Release);
        next
    }

    /// [`Self::unlink`] for the list of a dead mutex, whose objects may have been freed. The
    /// reference is cleared first, so a concurrent [`Self::get_root`] never returns it.
    #[inline]
    pub fn unlink_dead(&self) -> u32 {
        self.set_reference(Self::NULL_REFERENCE);
        self.unlink()
    }
}
