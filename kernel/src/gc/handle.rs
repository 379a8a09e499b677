//! A `Gc` without its type: the object, and the root slot that registers it.

use super::barrier::{self, Reference};
use super::code_address::CodeAddress;
use super::heap::arena::Granule;
use super::roots;
use core::cell::Cell;
use core::mem::ManuallyDrop;
use core::num::NonZeroU32;

/// The value of [`Handle::root`] in an edge.
pub const NO_ROOT: u32 = 0;

/// Keeps its object allocated, for as long as it is itself reachable.
#[repr(C)]
pub struct Handle {
    /// The granule at which the object starts. It never changes, so markers can read it.
    object: NonZeroU32,
    /// The index of the slot that this handle owns, or [`NO_ROOT`].
    root: Cell<u32>,
}

impl Handle {
    /// A new root.
    ///
    /// # Safety
    /// The object is reachable during the call, and `reference.scanner` suits it.
    #[inline(always)]
    pub unsafe fn new(reference: Reference) -> Self {
        let (_off, root) = roots::find_free_slot();
        // SAFETY: the slot is free and in the table while `_off` lives. Granule 0 has no object.
        unsafe {
            roots::get_slot(root).set_reference(reference.to_bits());
            Self::from_parts(NonZeroU32::new_unchecked(reference.object.0), root)
        }
    }

    /// # Safety
    /// The caller owns slot `root`, which holds a reference to `object`.
    #[inline(always)]
    pub const unsafe fn from_parts(object: NonZeroU32, root: u32) -> Self {
        Self { object, root: Cell::new(root) }
    }

    /// The object's granule and the slot's index. The caller then owns the slot.
    #[inline(always)]
    pub fn into_parts(self) -> (NonZeroU32, u32) {
        let this = ManuallyDrop::new(self);
        (this.object, this.root.get())
    }

    #[inline(always)]
    pub const fn get_object(&self) -> Granule {
        Granule(self.object.get())
    }

    #[inline(always)]
    pub const fn get_root(&self) -> u32 {
        self.root.get()
    }

    /// Changes how the marker scans the object when it finds it through this root.
    ///
    /// # Safety
    /// It is a root, and `scanner` suits the object.
    #[inline(always)]
    pub unsafe fn set_scanner(&self, scanner: CodeAddress) {
        let reference = Reference { object: self.get_object(), scanner };
        // SAFETY: a root owns its slot.
        unsafe { roots::get_slot(self.root.get()) }.set_reference(reference.to_bits());
    }

    /// Turns a root into an edge.
    ///
    /// # Safety
    /// It is a root, to which only the caller and markers have access. From now on the marker
    /// finds it through the object that holds it, and it stays there until that object is dead.
    #[inline(always)]
    pub unsafe fn convert_to_edge(&self) {
        // SAFETY: a root owns its slot.
        unsafe {
            barrier::release_root(roots::get_slot(self.root.replace(NO_ROOT)), self.get_object())
        };
    }
}

impl Drop for Handle {
    #[inline(always)]
    fn drop(&mut self) {
        if self.root.get() != NO_ROOT {
            // SAFETY: a root owns its slot.
            unsafe { barrier::release_root(roots::get_slot(self.root.get()), self.get_object()) };
        }
    }
}
