//! The write barrier: while marking is on, an object is shaded when a reference to it is deleted.
//!
//! A `GcCell`'s fast path is a check and a store inside an unsafe range. If marking began between
//! the two, another goroutine could read the old reference, which the store would then delete
//! unshaded. A root needs no such range: only its owner can read it, so a release counts as done at
//! its check. Each slow path has preemption off.

use super::code_address::CodeAddress;
use super::heap::arena::Granule;
use super::heap::colors::{self, WHITE};
use super::work::{self, WorkItem};
use crate::arch::collector::store_if_none;
use crate::cpu::PreemptOff;
use core::num::NonZeroU32;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use gokern_structures::collector::{Color, RootSlot};

/// Cleared only by `debug::set_barrier`.
pub static IS_ENABLED: AtomicBool = AtomicBool::new(true);

/// An object, and the function that scans it. Objects have no header, so this is all that the
/// collector knows of a type.
#[derive(Clone, Copy)]
pub struct Reference {
    /// An allocated object, or granule 0, whose state is always free.
    pub object: Granule,
    pub scanner: CodeAddress,
}

impl Reference {
    /// The form in which a [`RootSlot`] holds it. It is never zero.
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        u64::from(self.scanner.0.get()) << 32 | u64::from(self.object.0)
    }

    /// The inverse of [`Self::to_bits`], or `None` for zero.
    #[inline(always)]
    pub fn from_bits(bits: u64) -> Option<Self> {
        let scanner = CodeAddress(NonZeroU32::new((bits >> 32) as u32)?);
        Some(Self { object: Granule(bits as u32), scanner })
    }

    /// Marks the object if it is `white`, and then returns the work of scanning it.
    ///
    /// # Safety
    /// `self` was the reference of a root, an edge or a linked slot during this marking, or has
    /// granule 0. The caller passes the result to the marker.
    #[inline(always)]
    pub unsafe fn try_mark(self, white: Color) -> Option<WorkItem> {
        // SAFETY: the object's span has tables, as span 0 does.
        let is_marked = unsafe { self.object.state() }.try_mark(white);
        is_marked.then(|| WorkItem {
            address: self.object.start(),
            scanner: self.scanner,
            count: 1,
        })
    }
}

/// Has the marker scan the object of a reference that the caller has deleted.
///
/// # Safety
/// `reference` was valid, as [`Reference::try_mark`] defines that, after `off` was entered.
#[inline]
pub unsafe fn shade(off: &PreemptOff, reference: Reference) {
    if !colors::is_marking() || !IS_ENABLED.load(Relaxed) {
        return;
    }
    // SAFETY: the caller's promise.
    if let Some(item) = unsafe { reference.try_mark(colors::get_white(off)) } {
        work::lock_pool().push_item(item);
    }
}

/// Releases `slot`.
///
/// # Safety
/// The caller owns `slot`, which was taken for `object`.
#[inline(always)]
pub unsafe fn release_root(slot: &RootSlot, object: Granule) {
    #[cold]
    fn shade_and_release(slot: &RootSlot) {
        let off = PreemptOff::enter();
        // In a dead mutex the object may be gone, so this uses the reference that is in the slot.
        // SAFETY: a taken slot holds a valid reference, or after `unlink_dead` one to granule 0.
        Reference::from_bits(slot.get_reference()).inspect(|&it| unsafe { shade(&off, it) });
        slot.set_reference(0);
    }

    // Between collections it does not load the state, which could miss the cache.
    let white = Color(WHITE.load(Relaxed));
    // SAFETY: the object was allocated, so its span has tables permanently.
    if white != Color::NONE && unsafe { object.state() }.has_color(white) {
        shade_and_release(slot);
    } else {
        slot.set_reference(0);
    }
}

/// Stores `value` in `edge` if marking is off, and returns whether it did.
#[inline(always)]
pub fn store_unless_marking(edge: &AtomicU64, value: u64) -> bool {
    store_if_none::<{ Color::NONE.0 }>(&WHITE, edge, value)
}
