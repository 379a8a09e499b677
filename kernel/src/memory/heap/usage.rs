//! The count of frames that the heap uses.

use crate::arch::paging::PAGE_SIZE;
use crate::memory::frames::{self, Frames};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// Written only under the frame allocator's lock.
static FRAMES_USED: AtomicUsize = AtomicUsize::new(0);

/// [`frames::with`], which counts the frames that `work` takes or releases as the heap's.
#[inline]
pub fn with_frames<T>(work: impl FnOnce(&mut Frames) -> T) -> T {
    frames::with(|frames| {
        let used_and_free = FRAMES_USED.load(Relaxed) + frames.free();
        let result = work(frames);
        FRAMES_USED.store(used_and_free - frames.free(), Relaxed);
        result
    })
}

/// The bytes that spans and large blocks occupy, with their page tables and slot tables.
pub fn bytes_used() -> usize {
    FRAMES_USED.load(Relaxed) * PAGE_SIZE
}
