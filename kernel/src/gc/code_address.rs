//! Function pointers in 32 bits, so that one fits in an atomic word beside an object's index.

use core::num::NonZeroU32;

/// The low half of a function's address. The program is linked in the top 2 GiB, so the high
/// half is all ones, and the low half is never zero.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct CodeAddress(pub NonZeroU32);

const HIGH_HALF: usize = usize::MAX << 32;
const _: () = assert!(gokern_abi::IMAGE_BASE as usize == HIGH_HALF | 1 << 31);

impl CodeAddress {
    /// # Safety
    /// `function` is the address of a function of the program.
    #[inline(always)]
    pub unsafe fn new(function: *const ()) -> Self {
        // SAFETY: functions lie at or above `IMAGE_BASE`, so bit 31 is set.
        Self(unsafe { NonZeroU32::new_unchecked(function.expose_provenance() as u32) })
    }

    /// The pointer that was given to [`Self::new`].
    #[inline(always)]
    pub fn as_ptr(self) -> *const () {
        core::ptr::with_exposed_provenance(HIGH_HALF | self.0.get() as usize)
    }
}
