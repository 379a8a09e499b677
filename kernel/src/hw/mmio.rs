//! A device's memory-mapped registers.

use crate::memory::permanent;
use core::ptr::NonNull;

mod sealed {
    pub trait Sealed {}
}

/// What one access moves: `u8`, `u16`, `u32` or `u64`.
pub trait Word: Copy + sealed::Sealed {}

macro_rules! words {
    ($($word:ty)*) => {$(
        impl sealed::Sealed for $word {}
        impl Word for $word {}
    )*};
}
words!(u8 u16 u32 u64);

/// A range that a device shares, and so is reached only by volatile accesses.
///
/// An access panics if it is out of range, or not aligned to its size.
#[derive(Debug)]
pub struct Mmio {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the range looks the same from every core, and no reference leads into it.
unsafe impl Send for Mmio {}
// SAFETY: as above; each access is one instruction, on memory that Rust does not own.
unsafe impl Sync for Mmio {}

/// Maps `len` bytes of registers at `physical`, uncached and for good.
///
/// # Safety
/// They belong to a device that nothing else drives. No access through the result
/// makes it touch memory, other than a [`DmaBuffer`](super::DmaBuffer) that is alive.
pub unsafe fn map_mmio(physical: u64, len: usize) -> Mmio {
    // SAFETY: a device's registers are not the frame allocator's, and stay mapped.
    unsafe { Mmio::new(permanent::device(physical as usize, len), len) }
}

impl Mmio {
    /// # Safety
    /// `len` bytes at `start` stay mapped for as long as the result is used.
    pub(super) unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start: NonNull::new(start).expect("nothing is mapped at zero"), len }
    }

    /// The length in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The first byte, for crates that bring their own accessors.
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.start
    }

    /// Reads the register at byte `offset`.
    #[inline]
    #[track_caller]
    pub fn read<T: Word>(&self, offset: usize) -> T {
        // SAFETY: `word` checked the place, and any bits make a `Word`.
        unsafe { self.word::<T>(offset).read_volatile() }
    }

    /// Writes the register at byte `offset`, after every earlier write to memory.
    #[inline]
    #[track_caller]
    pub fn write<T: Word>(&self, offset: usize, value: T) {
        // x86 keeps stores in order, so only the compiler must be told.
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::Release);
        // SAFETY: `word` checked the place; the effect is the promise made to `map_mmio`.
        unsafe { self.word::<T>(offset).write_volatile(value) }
    }

    #[inline]
    #[track_caller]
    fn word<T>(&self, offset: usize) -> NonNull<T> {
        let word = self.bytes(offset, size_of::<T>()).cast::<T>();
        assert!(word.is_aligned(), "offset {offset:#x} is not aligned to {} bytes", size_of::<T>());
        word
    }

    #[inline]
    #[track_caller]
    pub(super) fn bytes(&self, offset: usize, len: usize) -> NonNull<u8> {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "{len} bytes at offset {offset:#x} are outside a range of {:#x}",
            self.len
        );
        // SAFETY: just checked.
        unsafe { self.start.add(offset) }
    }
}
