//! The token that keeps a goroutine on its core.

use crate::arch::context;
use crate::arch::core_local::{self, CORES, CoreLocal};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;

/// While one exists, both paths of preemption are refused. Interrupts still arrive.
///
/// A goroutine could still park with a token that the compiler cannot see, so
/// parking checks the count.
#[must_use]
pub struct PreemptOff(PhantomData<*const ()>);

impl PreemptOff {
    #[inline]
    pub fn enter() -> Self {
        core_local::raise_preempt_count();
        Self(PhantomData)
    }

    /// The token for a count that is already raised.
    ///
    /// # Safety
    /// The caller owns that count, and no other token stands for it.
    #[inline]
    pub unsafe fn inherit() -> Self {
        Self(PhantomData)
    }

    /// The number of this core.
    #[inline]
    pub fn core(&self) -> usize {
        core_local::id()
    }

    pub fn core_local(&self) -> &CoreLocal {
        &CORES[self.core()]
    }

    /// Runs `work` where the stack never has to grow, like Go's `systemstack`.
    pub fn on_system_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: `self` keeps preemption off, and parking with it held is fatal.
        unsafe { context::on_system_stack(work) }
    }
}

impl Drop for PreemptOff {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this token owns one count, and borrows of it have ended.
        unsafe { core_local::lower_preempt_count() };
    }
}

/// Whether the caller has preemption on, and so may park.
#[inline]
pub fn can_block() -> bool {
    core_local::preempt_count() == 0
}

/// Runs `work` without being preempted. A request that arrives meanwhile takes
/// effect as it returns.
///
/// Interrupts still arrive, and printing and allocation work. Blocking is fatal.
pub fn no_preempt<T>(work: impl FnOnce() -> T) -> T {
    let _off = ProgramOff::enter();
    work()
}

/// A token that the program holds, under which a panic is the program's own.
pub struct ProgramOff(PreemptOff);

impl ProgramOff {
    #[inline]
    pub fn enter() -> Self {
        let off = PreemptOff::enter();
        let CoreLocal { program_tokens: count, program_sections: sections, .. } = off.core_local();
        sections
            .store(sections.load(Relaxed).wrapping_add((count.load(Relaxed) == 0).into()), Relaxed);
        count.store(count.load(Relaxed) + 1, Relaxed);
        Self(off)
    }

    /// The token that an earlier [`Self::enter`] forgot.
    ///
    /// # Safety
    /// As for [`PreemptOff::inherit`].
    pub unsafe fn inherit() -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { PreemptOff::inherit() })
    }

    pub fn core(&self) -> usize {
        self.0.core()
    }
}

impl Drop for ProgramOff {
    #[inline]
    fn drop(&mut self) {
        let count = &self.0.core_local().program_tokens;
        count.store(count.load(Relaxed) - 1, Relaxed);
    }
}

/// Whether a token exists besides `here` and the program's own.
pub fn is_in_runtime(here: &PreemptOff) -> bool {
    core_local::preempt_count() > 1 + here.core_local().program_tokens.load(Relaxed)
}
