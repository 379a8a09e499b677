//! The layout of a `Gc<[T]>` or a `Gc<str>`.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Acquire;

/// The start of the object.
#[repr(C)]
pub struct SliceHeader<T> {
    /// How many items have been written. A marker can read it while it rises.
    pub len: AtomicUsize,
    items: [T; 0],
}

impl<T> SliceHeader<T> {
    /// The items that have been written.
    ///
    /// # Safety
    /// `this` is an allocated object that was made for a slice.
    #[inline(always)]
    pub unsafe fn get_items(this: *mut Self) -> *mut [T] {
        // SAFETY: the caller's promise.
        unsafe {
            core::ptr::slice_from_raw_parts_mut(
                (&raw mut (*this).items).cast(),
                (*this).len.load(Acquire),
            )
        }
    }

    /// [`Self::get_items`], with a load that the compiler can move out of a loop.
    ///
    /// # Safety
    /// As for [`Self::get_items`], and `len` has its final value.
    #[inline(always)]
    pub unsafe fn get_final_items(this: *mut Self) -> *mut [T] {
        // SAFETY: the caller's promise. Atomic and plain reads do not race.
        unsafe {
            core::ptr::slice_from_raw_parts_mut(
                (&raw mut (*this).items).cast(),
                *(*this).len.as_ptr(),
            )
        }
    }
}
