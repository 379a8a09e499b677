//! A `GcCell` without its type: an optional [`Handle`] in one atomic word.
//!
//! | The cell is | Low half | High half |
//! |---|---|---|
//! | an edge | the object, or zero | [`NO_ROOT`] |
//! | a root | the object | the index of its root slot |
//! | a root, and empty | zero | [`EMPTY_ROOT`] |
//!
//! A cell changes from root to edge once, while `Gc::new` has exclusive access to it.

use super::barrier::{self, Reference};
use super::code_address::CodeAddress;
use super::handle::{Handle, NO_ROOT};
use super::heap::arena::Granule;
use super::roots;
use crate::cpu::PreemptOff;
use core::num::NonZeroU32;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// An index in span 0, which no slot has.
const EMPTY_ROOT: u32 = 1;

pub struct AtomicHandle(AtomicU64);

/// The value of an [`AtomicHandle`].
#[derive(Clone, Copy)]
struct Word(u64);

impl Word {
    /// The word of a root cell that holds `handle`.
    #[inline(always)]
    const fn of_root(handle: Option<&Handle>) -> Self {
        match handle {
            Some(handle) => Self((handle.get_root() as u64) << 32 | handle.get_object().0 as u64),
            None => Self((EMPTY_ROOT as u64) << 32),
        }
    }

    #[inline(always)]
    fn to_edge(self) -> Self {
        Self(u64::from(self.0 as u32))
    }

    #[inline(always)]
    fn get_object(self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.0 as u32)
    }

    #[inline(always)]
    fn get_root(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// # Safety
    /// The caller has taken the word out of a root cell, or is dropping its cell.
    #[inline(always)]
    unsafe fn into_handle(self) -> Option<Handle> {
        // SAFETY: the cell owned the slot.
        self.get_object().map(|object| unsafe { Handle::from_parts(object, self.get_root()) })
    }
}

impl AtomicHandle {
    /// # Safety
    /// `handle` is a root, and the caller then forgets it.
    #[inline]
    pub const unsafe fn new(handle: Option<&Handle>) -> Self {
        Self(AtomicU64::new(Word::of_root(handle).0))
    }

    /// The object that it named a moment ago.
    #[inline(always)]
    pub fn get_object(&self) -> Option<Granule> {
        Word(self.0.load(Acquire)).get_object().map(|object| Granule(object.get()))
    }

    /// The index of the slot that it owned a moment ago.
    pub fn get_root(&self) -> Option<u32> {
        let word = Word(self.0.load(Relaxed));
        word.get_object().map(|_| word.get_root())
    }

    #[inline(always)]
    fn is_edge(&self) -> bool {
        Word(self.0.load(Relaxed)).get_root() == NO_ROOT
    }

    /// A new root for the object that it holds.
    ///
    /// # Safety
    /// `scanner` suits every object that the cell has held, here and below.
    #[inline(always)]
    pub unsafe fn load(&self, scanner: CodeAddress) -> Option<Handle> {
        // SAFETY: the word is loaded with preemption off.
        unsafe { create_root(scanner, |_| Word(self.0.load(Acquire))) }
    }

    /// # Safety
    /// As for [`Self::load`], and `new` is a root.
    #[inline(always)]
    pub unsafe fn store(&self, new: Option<Handle>, scanner: CodeAddress) {
        // `new` is dropped after the store, so its object is registered throughout.
        let edge = Word::of_root(new.as_ref()).to_edge();
        if !(self.is_edge() && barrier::store_unless_marking(&self.0, edge.0)) {
            // SAFETY: the caller's promise.
            unsafe { self.store_slowly(new, scanner) };
        }
    }

    #[inline(never)]
    unsafe fn store_slowly(&self, new: Option<Handle>, scanner: CodeAddress) {
        let off = PreemptOff::enter();
        // SAFETY: the promise of the caller of `store`.
        let _ = unsafe { self.replace_if(&off, |_| true, new, scanner) };
    }

    /// Stores `new` if the cell's object satisfies `predicate`. Either way, it returns a root for
    /// the object that the cell held.
    ///
    /// # Safety
    /// As for [`Self::store`].
    pub unsafe fn update(
        &self,
        predicate: impl Fn(Option<Granule>) -> bool,
        new: Option<Handle>,
        scanner: CodeAddress,
    ) -> Result<Option<Handle>, Option<Handle>> {
        let mut is_stored = false;
        // SAFETY: the caller's promise; `replace_if` loads the word with preemption off.
        let previous = unsafe {
            create_root(scanner, |off| {
                let result = self.replace_if(off, predicate, new, scanner);
                is_stored = result.is_ok();
                result.unwrap_or_else(|word| word)
            })
        };
        if is_stored { Ok(previous) } else { Err(previous) }
    }

    /// Returns the previous word. Its slot, if any, has been released or still is the cell's.
    ///
    /// # Safety
    /// As for [`Self::store`].
    #[inline(always)]
    unsafe fn replace_if(
        &self,
        off: &PreemptOff,
        predicate: impl Fn(Option<Granule>) -> bool,
        new: Option<Handle>,
        scanner: CodeAddress,
    ) -> Result<Word, Word> {
        let (is_edge, root_word) = (self.is_edge(), Word::of_root(new.as_ref()));
        let new_word = if is_edge { root_word.to_edge() } else { root_word };
        let to_granule = |word| Word(word).get_object().map(|object| Granule(object.get()));
        let result = self
            .0
            .try_update(AcqRel, Acquire, |word| predicate(to_granule(word)).then_some(new_word.0));
        let previous = result.map_err(Word)?;
        // SAFETY: the cell held `previous` after `off` was entered, and this call took it out.
        unsafe {
            if is_edge {
                to_granule(previous)
                    .inspect(|&object| barrier::shade(off, Reference { object, scanner }));
            } else {
                core::mem::forget(new);
                drop(Word(previous).into_handle());
            }
        }
        Ok(Word(previous))
    }

    /// # Safety
    /// As for [`Handle::convert_to_edge`].
    #[inline(always)]
    pub unsafe fn convert_to_edge(&self) {
        let word = Word(self.0.load(Relaxed));
        self.0.store(word.to_edge().0, Relaxed);
        // SAFETY: it was a root cell, and no longer holds the slot's index.
        drop(unsafe { word.into_handle() });
    }
}

impl Drop for AtomicHandle {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the cell is being dropped.
        drop(unsafe { Word(*self.0.get_mut()).into_handle() });
    }
}

/// A new root for the object in the word that `load` returns.
///
/// # Safety
/// `load` reads the word from a cell, and `scanner` suits its object. No pause comes between that
/// read and the registration, so the object is reachable, or shaded, throughout.
#[inline(always)]
unsafe fn create_root(
    scanner: CodeAddress,
    load: impl FnOnce(&PreemptOff) -> Word,
) -> Option<Handle> {
    let (off, root) = roots::find_free_slot();
    let object = load(&off).get_object()?;
    // SAFETY: the slot is free and in the table while `off` lives.
    unsafe {
        roots::get_slot(root)
            .set_reference(Reference { object: Granule(object.get()), scanner }.to_bits());
        Some(Handle::from_parts(object, root))
    }
}
