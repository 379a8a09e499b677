//! The pool of marking work. Its buffers are frames of their own, so marking never calls the heap.

use super::code_address::CodeAddress;
use crate::arch::paging::{PAGE_SIZE, PHYSICAL_MAP, physical_to_pointer};
use crate::cpu::{SpinGuard, SpinLock};
use crate::memory::{self, frames};
use crate::sched::report;
use gokern_structures::collector as structures;

pub const BUFFER_CAPACITY: usize = PAGE_SIZE / size_of::<WorkItem>() - 1;
/// How many empty buffers are kept for the next collection.
const SPARE_BUFFER_COUNT: usize = 4;

/// A pending call of `scanner`, which is a `trace::marker::Scanner`.
#[derive(Clone, Copy)]
pub struct WorkItem {
    pub address: usize,
    pub scanner: CodeAddress,
    /// How many elements start at `address`, for a scanner of slices.
    pub count: u32,
}

pub type GcWork = structures::GcWork<WorkItem, BUFFER_CAPACITY>;
type WorkBuffer = structures::WorkBuffer<WorkItem, BUFFER_CAPACITY>;
type WorkPool = structures::WorkPool<WorkItem, BUFFER_CAPACITY>;

static POOL: SpinLock<WorkPool> = SpinLock::new(WorkPool::new(allocate_buffer));

#[inline]
pub fn lock_pool() -> SpinGuard<'static, WorkPool> {
    POOL.lock()
}

fn allocate_buffer() -> &'static mut WorkBuffer {
    const { assert!(size_of::<WorkBuffer>() <= PAGE_SIZE) };
    let frame = memory::reclaiming(|| frames::with(frames::Frames::take_highest))
        .unwrap_or_else(|_| report::out_of_memory(PAGE_SIZE, "marking"));
    let buffer = physical_to_pointer(frame * PAGE_SIZE).cast::<WorkBuffer>();
    // SAFETY: the frame was just taken, and the assertion shows that a buffer fits in it.
    unsafe {
        buffer.write(WorkBuffer::EMPTY);
        &mut *buffer
    }
}

/// Frees the buffers that a wide graph needed.
pub fn free_surplus_buffers() {
    while let Some(buffer) = { lock_pool().take_surplus(SPARE_BUFFER_COUNT) } {
        let frame = (core::ptr::from_mut(buffer).addr() - PHYSICAL_MAP) / PAGE_SIZE;
        // SAFETY: `allocate_buffer` took the frame, and `buffer` was the only reference to it.
        frames::with(|frames| unsafe { frames.release(frame..frame + 1) });
    }
}
