//! Direct extents: adjacent frames, at their addresses in the physical map.

use super::extent::Kind;
use super::owners::{OwnerTable, get_frame, get_frame_address};
use super::slots::Slot;
use super::usage::with_frames;
use crate::arch::paging::PHYSICAL_MAP;
use crate::memory::OutOfMemory;
use core::ops::Range;

/// The most frames that are taken or released in one step, with preemption off.
const STEP_FRAME_COUNT: usize = 2048;

/// The physical address of the heap block at `address`, if its frames are adjacent.
pub fn get_physical_address(address: usize) -> Option<usize> {
    Slot::containing(address).is_none().then(|| address - PHYSICAL_MAP)
}

/// Fails if no free run is long enough, or another allocation takes part of the run
/// between two steps.
#[inline]
pub fn allocate(kind: Kind, page_count: usize, alignment: usize) -> Result<usize, OutOfMemory> {
    let first = if page_count <= STEP_FRAME_COUNT && alignment == 1 {
        with_frames(|frames| frames.take(page_count))?
    } else {
        take_aligned_run(page_count, alignment)?
    };
    OwnerTable::get().insert(kind, first..first + page_count);
    Ok(get_frame_address(first))
}

/// # Safety
/// As for [`super::pages::free`], and the extent is direct.
#[inline]
pub unsafe fn free(start: usize, page_count: usize) {
    let first = get_frame(start);
    OwnerTable::get().remove(first);
    // SAFETY: the caller gives these frames up.
    unsafe { release_in_steps(first..first + page_count) };
}

/// Fails if a frame that the block would grow into is in use.
///
/// # Safety
/// As for [`super::pages::resize`], and the block is direct.
pub unsafe fn resize(start: usize, page_count: usize, new_page_count: usize) -> bool {
    let first = get_frame(start);
    let (end, new_end) = (first + page_count, first + new_page_count);
    if !take_in_steps(end..new_end) {
        return false;
    }
    OwnerTable::get().resize(first, page_count, new_page_count);
    // SAFETY: the caller gives up any frames past `new_end`.
    unsafe { release_in_steps(new_end..end) };
    true
}

#[inline(never)]
fn take_aligned_run(frame_count: usize, alignment: usize) -> Result<usize, OutOfMemory> {
    let first_step = with_frames(|frames| {
        let first = frames.find_run(frame_count + alignment - 1)?.next_multiple_of(alignment);
        let step = get_first_step(&(first..first + frame_count));
        frames.take_exactly(step.clone()).then_some(step).ok_or(OutOfMemory)
    })?;
    if take_in_steps(first_step.end..first_step.start + frame_count) {
        return Ok(first_step.start);
    }
    // SAFETY: they were taken above, and not handed out.
    unsafe { release_in_steps(first_step) };
    Err(OutOfMemory)
}

/// Takes all of `run`, or none of it.
fn take_in_steps(run: Range<usize>) -> bool {
    let mut remaining = run.clone();
    while !remaining.is_empty() {
        let step = get_first_step(&remaining);
        // Checking the total keeps a request that must fail from starving other allocations.
        if !with_frames(|it| it.free() >= remaining.len() && it.take_exactly(step.clone())) {
            // SAFETY: earlier steps took them, and they were not handed out.
            unsafe { release_in_steps(run.start..remaining.start) };
            return false;
        }
        remaining.start = step.end;
    }
    true
}

/// # Safety
/// The heap took the frames in `run`, and nothing refers to them.
#[inline]
unsafe fn release_in_steps(mut run: Range<usize>) {
    while !run.is_empty() {
        let step = get_first_step(&run);
        run.start = step.end;
        // SAFETY: the caller's promise.
        with_frames(|frames| unsafe { frames.release(step) });
    }
}

fn get_first_step(run: &Range<usize>) -> Range<usize> {
    run.start..run.end.min(run.start + STEP_FRAME_COUNT)
}
