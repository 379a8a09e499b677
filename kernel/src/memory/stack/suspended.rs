//! Reading suspended stacks where they lie, so that packed ones stay packed.

use super::Stack;
use super::slot::Slot;
use crate::arch::context::Frame;
use crate::arch::paging;
use core::ops::Range;

/// The live part of a stack that cannot run or move.
pub struct Suspended {
    /// The goroutine, which is alive.
    pub owner: *const (),
    /// The addresses at which it runs.
    pub live: Range<usize>,
    /// What to add to one of them, to find its bytes now.
    shift: usize,
}

impl Suspended {
    /// Every such stack, but for those that a core was in the middle of moving.
    ///
    /// # Safety
    /// The other cores stay stopped while the results are in use.
    pub unsafe fn all() -> impl Iterator<Item = Self> {
        // SAFETY: the caller's promise.
        (0..Slot::count_used()).filter_map(|index| unsafe { Self::in_slot(Slot::nth_used(index)) })
    }

    /// The one whose slot holds `address`, which may be any number.
    ///
    /// # Safety
    /// As for [`Self::all`].
    pub unsafe fn around(address: usize) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::in_slot(Slot::containing(address)?) }
    }

    /// # Safety
    /// As for [`Self::all`].
    unsafe fn in_slot(slot: Slot) -> Option<Self> {
        let top = slot.header().addr().get();
        let header = if paging::is_mapped(top) { slot.header() } else { slot.packed()? };
        // SAFETY: a header is written before its page is mapped or its copy noted.
        let stack: &Stack = unsafe { header.as_ref() };
        let (owner, tip) = (stack.owner.get(), stack.saved_stack_pointer());
        let shift = header.addr().get().wrapping_sub(top);
        (tip != 0 && !owner.is_null()).then_some(Self { owner, live: tip..top, shift })
    }

    /// Where the live part can be read without a fault: a heap block, if it is packed.
    pub fn contents(&self) -> Range<usize> {
        self.live.start.wrapping_add(self.shift)..self.live.end.wrapping_add(self.shift)
    }

    /// What the switch away from it saved.
    pub fn frame(&self) -> &Frame {
        // SAFETY: a saved stack pointer points at a frame, which packing copies.
        unsafe { &*(self.live.start.wrapping_add(self.shift) as *const Frame) }
    }

    /// The word that the goroutine would find at `address`, if that is in use.
    pub fn word(&self, address: usize) -> Option<usize> {
        let is_live = (self.live.start..=self.live.end - size_of::<usize>()).contains(&address);
        // SAFETY: the live part is mapped or copied whole.
        is_live
            .then(|| unsafe { (address.wrapping_add(self.shift) as *const usize).read_unaligned() })
    }
}
