//! Keeping each core supplied with areas for the vector registers.
//!
//! A goroutine that is made to stop takes an area from its core, in assembly that cannot
//! allocate, and leaves it on the core where it resumes.

use crate::arch::vector_state::{self, SpareAreas};
use crate::cpu::PreemptOff;
use crate::memory::heap;
use crate::sched::observe::report;
use crate::sched::state::processor::Local;

const MAX_SPARES: usize = 4;

/// Leaves this core at least one spare area, and not too many.
///
/// # Safety
/// No goroutine is running here.
#[inline]
pub unsafe fn stock(p: Local<'_>) {
    // SAFETY: the caller's promise.
    let spares = unsafe { SpareAreas::of(p.core) };
    if !(1..=MAX_SPARES).contains(&spares.count_up_to(MAX_SPARES + 1)) {
        restock(spares);
    }
}

#[cold]
#[inline(never)]
fn restock(spares: SpareAreas<'_>) {
    let (layout, off) = (vector_state::area_layout(), &PreemptOff::enter());
    if spares.count_up_to(1) == 0 {
        let area = heap::allocate(layout, off)
            .unwrap_or_else(|| report::out_of_memory(layout.size(), "registers"));
        // SAFETY: the block is new, and has that layout.
        unsafe {
            area.write_bytes(0, layout.size());
            spares.push(area);
        }
    }
    while spares.count_up_to(MAX_SPARES + 1) > MAX_SPARES
        && let Some(area) = spares.pop()
    {
        // SAFETY: every area comes from the allocation above.
        unsafe { heap::free(area, layout, off) };
    }
}
