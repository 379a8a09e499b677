//! The words that each core reaches through GS.
//!
//! A goroutine can migrate between any two instructions, so each access here is
//! one instruction, or goes through a reference taken with preemption off.

use super::stop;
use core::arch::asm;
use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use gokern_abi::MAX_CORES;

/// Setting this bit lifts a guard above every goroutine stack, yet leaves it below
/// every system stack. So handlers and the scheduler never fail a prologue check.
pub const POISON_BIT: u32 = 47;

/// Set in the preemption word unless a request waits for the count to reach zero.
/// It is inverted so that one decrement tests both.
pub const NOTHING_DEFERRED: u32 = 1 << 31;

/// One core's words.
#[repr(C, align(128))]
pub struct CoreLocal {
    /// What prologues compare `rsp` with. Other cores only ever poison it.
    pub(super) guard: AtomicUsize,
    /// How many `PreemptOff` tokens exist here, and [`NOTHING_DEFERRED`].
    pub(super) preemption: AtomicU32,
    pub(super) id: AtomicU32,
    /// The top of the stack that the scheduler runs on.
    pub(super) system_stack: AtomicUsize,
    /// Save areas for [`stop`], linked through their first words.
    pub(super) spare_areas: AtomicPtr<u8>,
    /// The scheduler's state for this core.
    pub processor: AtomicPtr<()>,
    /// The goroutine that runs here, or null.
    pub current: AtomicPtr<()>,
    /// How many of the tokens are the program's own.
    pub program_tokens: AtomicU32,
    /// How often that count has left zero.
    pub program_sections: AtomicU32,
    /// Where interrupts for this core go.
    pub apic_id: AtomicU32,
    /// When sysmon last ran here. A switch leaves it on the stack that it suspends.
    pub coarse_time: AtomicU64,
}

const _: () = assert!(offset_of!(CoreLocal, guard) == gokern_abi::prologue::GUARD_OFFSET);

/// Indexed by core number.
// SAFETY: zero is valid for every atomic.
pub static CORES: [CoreLocal; MAX_CORES] = unsafe { core::mem::zeroed() };

/// Reads a word of this core's [`CoreLocal`].
macro_rules! read {
    ($field:ident as $type:ty, $register:literal) => {{
        let value: $type;
        // SAFETY: `entry` points GS at a `CoreLocal` before any Rust runs.
        unsafe {
            asm!(
                concat!("mov ", $register, ", gs:[{offset}]"),
                out(reg) value,
                offset = const offset_of!(CoreLocal, $field),
                options(nostack, preserves_flags, readonly, pure),
            );
        }
        value
    }};
}

impl CoreLocal {
    /// Makes the next prologue check on this core fail.
    pub fn poison_guard(&self) {
        self.guard.fetch_or(1 << POISON_BIT, Relaxed);
    }

    /// Records that the stack running on this core has grown.
    pub fn set_guard(&self, guard: usize) {
        self.guard.store(guard, Relaxed);
    }
}

/// The number of the core that ran this instruction.
#[inline]
pub fn id() -> usize {
    read!(id as u32, "{:e}") as usize % MAX_CORES
}

/// [`CoreLocal::processor`] of the core that ran this instruction.
#[inline]
pub fn processor() -> *const () {
    read!(processor as *const (), "{}")
}

/// [`CoreLocal::current`]: the caller, wherever it migrates.
#[inline]
pub fn current() -> *mut () {
    read!(current as *mut (), "{}")
}

/// Sets [`CoreLocal::current`].
///
/// # Safety
/// Preemption is off, and `goroutine` is null or is about to run here.
#[inline]
pub unsafe fn set_current(goroutine: *mut ()) {
    // SAFETY: GS is set.
    unsafe {
        asm!(
            "mov gs:[{current}], {}",
            in(reg) goroutine,
            current = const offset_of!(CoreLocal, current),
            options(nostack, preserves_flags),
        );
    }
}

/// How many `PreemptOff` tokens exist on this core.
#[inline]
pub fn preempt_count() -> u32 {
    read!(preemption as u32, "{:e}") & !NOTHING_DEFERRED
}

/// Turns preemption off, or further off.
#[inline]
pub fn raise_preempt_count() {
    // SAFETY: GS is set; a higher count only refuses preemption.
    unsafe {
        asm!(
            "inc dword ptr gs:[{preemption}]",
            preemption = const offset_of!(CoreLocal, preemption),
            options(nostack),
        );
    }
}

/// Undoes one [`raise_preempt_count`], and at zero honours a deferred request.
///
/// # Safety
/// The caller owns one count, and keeps nothing that relied on it.
#[inline]
pub unsafe fn lower_preempt_count() {
    // SAFETY: GS is set, and `deferred_preempt` preserves every register.
    unsafe {
        asm!(
            "dec dword ptr gs:[{preemption}]",
            "jnz 2f",
            "call {deferred_preempt}",
            "2:",
            preemption = const offset_of!(CoreLocal, preemption),
            deferred_preempt = sym stop::deferred_preempt,
        );
    }
}

/// Has the goroutine on this core stop as soon as its count, which is raised, returns to zero.
pub fn defer_preemption() {
    CORES[id()].preemption.fetch_and(!NOTHING_DEFERRED, Relaxed);
}

/// Whether [`defer_preemption`] is in force on this core.
pub fn is_preemption_deferred() -> bool {
    read!(preemption as u32, "{:e}") & NOTHING_DEFERRED == 0
}

/// Undoes [`defer_preemption`]. The caller then looks at the requests itself.
#[inline]
pub fn clear_deferred_preemption() {
    // SAFETY: GS is set, and the count is unchanged.
    unsafe {
        asm!(
            "or dword ptr gs:[{preemption}], {nothing_deferred}",
            preemption = const offset_of!(CoreLocal, preemption),
            nothing_deferred = const NOTHING_DEFERRED,
            options(nostack),
        );
    }
}
