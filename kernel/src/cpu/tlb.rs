//! TLB shootdown.
//!
//! The initiator may hold a `SpinLock`: a core that spins on one with interrupts masked,
//! as the page-fault handler does, polls for requests through [`catch_up`].

use super::PreemptOff;
use crate::arch::apic;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use gokern_abi::MAX_CORES;

/// How many flushes have been asked for.
static REQUESTED: AtomicU64 = AtomicU64::new(0);

/// For each core, a value that `REQUESTED` had before its last flush.
static FLUSHED: [AtomicU64; MAX_CORES] = [const { AtomicU64::new(0) }; MAX_CORES];

/// Returns once no core can reach what the caller has unmapped.
pub fn flush_everywhere(off: &PreemptOff) {
    let request = REQUESTED.fetch_add(1, SeqCst) + 1;
    super::others(off).for_each(|core| apic::interrupt(core, apic::FLUSH_TLB));
    catch_up(off);
    for core in super::others(off) {
        while FLUSHED[core].load(Acquire) < request {
            // That core may be waiting for this one, whose interrupts may be masked.
            catch_up(off);
            core::hint::spin_loop();
        }
    }
}

/// Flushes this core's TLB, if a request is outstanding.
pub fn catch_up(off: &PreemptOff) {
    let (requested, flushed) = (REQUESTED.load(Acquire), &FLUSHED[off.core()]);
    if flushed.load(Acquire) < requested {
        x86_64::instructions::tlb::flush_all();
        // The handler may have overtaken this call.
        flushed.fetch_max(requested, Release);
    }
}

/// Acknowledges every future request for this core, so that a crash hook can still
/// free memory.
///
/// # Safety
/// This core never again accesses memory that can be unmapped.
pub unsafe fn exempt_halted_core(off: &PreemptOff) {
    FLUSHED[off.core()].store(u64::MAX, Release);
}
