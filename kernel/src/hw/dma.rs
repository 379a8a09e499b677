//! Memory for devices to read and write.

use super::{Mmio, Word};
use crate::arch::paging::{PAGE_SIZE, physical_to_pointer};
use crate::io::{Error, ErrorKind, Result};
use crate::memory::{self, frames};
use crate::sched::packing;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::compiler_fence;

/// Zeroed memory that is physically contiguous, starts on a page, and never moves.
/// A goroutine's stack is none of these.
///
/// It lends no references, since the device may write at any time. Dropping it frees
/// the memory, so the device must have finished by then. An access panics if it is out
/// of range, or a word is not aligned to its size.
///
/// ```
/// let mut buffer = gokern::hw::DmaBuffer::new(100).unwrap();
/// buffer.write_bytes(4, &[1, 0]);
/// assert_eq!(buffer.read::<u16>(4), 1);
/// assert_eq!(buffer.physical_address() % 4096, 0);
/// ```
#[derive(Debug)]
pub struct DmaBuffer {
    memory: Mmio,
    frames: Range<usize>,
}

impl DmaBuffer {
    /// Takes `size` bytes, at the lowest address that has room.
    pub fn new(size: usize) -> Result<Self> {
        const NO_ROOM: Error = Error::new(ErrorKind::OutOfMemory, "no memory for a DMA buffer");
        let count = size.div_ceil(PAGE_SIZE).max(1);
        if count > frames::total() {
            return Err(NO_ROOM);
        }
        let take = || memory::reclaiming(|| frames::with(|frames| frames.take(count))).ok();
        let first = packing::making_room(size, take).ok_or(NO_ROOM)?;
        let start = physical_to_pointer(first * PAGE_SIZE);
        // SAFETY: the frames were just taken, and are kept until the drop.
        let memory = unsafe {
            start.write_bytes(0, count * PAGE_SIZE);
            Mmio::new(start, size)
        };
        Ok(Self { memory, frames: first..first + count })
    }

    /// The address to give the device.
    pub fn physical_address(&self) -> u64 {
        (self.frames.start * PAGE_SIZE) as u64
    }

    /// The length in bytes.
    pub fn size(&self) -> usize {
        self.memory.size()
    }

    /// The first byte, for crates that bring their own accessors.
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.memory.as_ptr()
    }

    /// Reads the word at byte `offset`, in one access.
    #[inline]
    #[track_caller]
    pub fn read<T: Word>(&self, offset: usize) -> T {
        self.memory.read(offset)
    }

    /// Writes the word at byte `offset` in one access, after every earlier write.
    #[inline]
    #[track_caller]
    pub fn write<T: Word>(&mut self, offset: usize, value: T) {
        self.memory.write(offset, value);
    }

    /// Fills `bytes` from `offset` on, after every earlier read.
    #[inline]
    #[track_caller]
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) {
        let source = self.memory.bytes(offset, bytes.len());
        compiler_fence(Acquire);
        // SAFETY: the range is checked, and no reference leads into it.
        unsafe { source.as_ptr().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
    }

    /// Copies `bytes` to `offset`.
    #[inline]
    #[track_caller]
    pub fn write_bytes(&mut self, offset: usize, bytes: &[u8]) {
        let target = self.memory.bytes(offset, bytes.len());
        // SAFETY: as in `read_bytes`.
        unsafe { target.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}

impl Drop for DmaBuffer {
    fn drop(&mut self) {
        // SAFETY: `new` took them, and whoever opened a device promised that it has let go.
        frames::with(|frames| unsafe { frames.release(self.frames.clone()) });
    }
}
