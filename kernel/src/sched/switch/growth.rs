//! Growing and unpacking stacks, or reporting why that cannot be done.

use crate::arch::context::Position;
use crate::arch::paging::PAGE_SIZE;
use crate::arch::traps::TrapFrame;
use crate::cpu::{self, PreemptOff};
use crate::memory::collector_hooks;
use crate::memory::stack::{GrowError, Stack, packed, pool};
use crate::sched::observe::report;
use crate::sched::policy::packing;
use crate::sched::state::processor::Local;

/// Maps `stack` down to `address` and installs its new guard, for the goroutine here,
/// which got to `position`.
pub(super) fn grow(off: &PreemptOff, stack: &Stack, address: usize, position: Position) {
    let old_guard = stack.guard();
    let (p, mut grown) = (Local::of(off), stack.grow_to(address));
    // Inside the runtime, the goroutine may hold one of the pool's locks.
    if matches!(grown, Err(GrowError::OutOfMemory)) && !cpu::is_in_runtime(off) {
        pool::release_idle();
        grown = stack.grow_to(address);
    }
    match grown {
        Ok(()) => {
            p.core.set_guard(stack.guard());
            packing::ask_at_once(p);
            // This goroutine cannot wait for a collection here, but it can give its P to one.
            if let Some(hooks) = collector_hooks::get()
                && stack.guard() != old_guard
                && !cpu::is_in_runtime(off)
                && (hooks.request_collection)()
            {
                p.reschedule_soon();
                p.core.poison_guard();
            }
        }
        Err(GrowError::OutOfMemory) => report::crash_at(
            position,
            format_args!("fatal error: out of memory: cannot grow a stack"),
        ),
        Err(GrowError::PastLimit) => {
            let limit = p.with_current(|current| current.stack_limit).unwrap_or_default();
            let advice = "`Builder::stack_limit` can raise it";
            let headline =
                format_args!("fatal error: stack overflow: the limit is {limit} bytes; {advice}");
            report::crash_at(position, headline)
        }
    }
}

/// Supplies the missing page at `address`, if it is a packed stack's, or the next of
/// the running one, as the probes of a large frame ask for. Returns whether it was.
pub fn on_missing_page(off: &PreemptOff, frame: &TrapFrame, address: usize) -> bool {
    let Some(p) = Local::if_adopted(off) else { return false };
    // SAFETY: this is the stack pointer of the code that the fault interrupted.
    if let Some(stack) = unsafe { Stack::containing(frame.stack_pointer) }
        && stack.is_beneath(address)
        && address + PAGE_SIZE >= frame.stack_pointer
    {
        grow(off, stack, address, frame.position());
        return true;
    }
    let headline = format_args!("fatal error: out of memory: cannot unpack a stack");
    let is_unpacked = packed::unpack(off, address)
        .unwrap_or_else(|_| report::crash_at(frame.position(), headline));
    if is_unpacked {
        // One goroutine can borrow from more stacks than fit in memory.
        packing::ask_at_once(p);
    }
    is_unpacked
}
