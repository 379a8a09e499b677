//! `critical-section`: one reentrant lock for all cores, held with preemption off.
//! Interrupts stay on, since no handler runs the program's code.

use crate::cpu::{PreemptOff, ProgramOff, tlb};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use critical_section::RawRestoreState;

const NOBODY: usize = usize::MAX;

/// The core that is inside, and how deep.
static OWNER: AtomicUsize = AtomicUsize::new(NOBODY);
static DEPTH: AtomicUsize = AtomicUsize::new(0);

struct Section;
critical_section::set_impl!(Section);

// SAFETY: one core is inside at a time, and it cannot switch goroutines meanwhile.
unsafe impl critical_section::Impl for Section {
    unsafe fn acquire() -> RawRestoreState {
        loop {
            let off = ProgramOff::enter();
            let owner = OWNER.compare_exchange(NOBODY, off.core(), Acquire, Relaxed);
            if owner.is_ok() || owner == Err(off.core()) {
                DEPTH.store(DEPTH.load(Relaxed) + 1, Relaxed);
                core::mem::forget(off);
                return RawRestoreState::default();
            }
            drop(off);
            // The owner may be waiting for this core, whose interrupts may be masked.
            tlb::catch_up(&PreemptOff::enter());
            core::hint::spin_loop();
        }
    }

    unsafe fn release(_: RawRestoreState) {
        // SAFETY: the trait pairs this with an `acquire`, which forgot a token.
        let _off = unsafe { ProgramOff::inherit() };
        DEPTH.store(DEPTH.load(Relaxed) - 1, Relaxed);
        if DEPTH.load(Relaxed) == 0 {
            OWNER.store(NOBODY, Release);
        }
    }
}
