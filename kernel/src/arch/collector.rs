//! Assembly for the collector's write barrier, and for the leak search's view of memory
//! and registers.

use core::arch::asm;
use core::arch::x86_64::__m128i;
use core::sync::atomic::{AtomicU8, AtomicU64};

/// Stores `value` in `target` if `color` is `NONE`, and returns whether it did.
///
/// No goroutine is preempted between the load of `color` and the store. So a byte that changes only
/// while the world is stopped still has, at the store, the value that was compared.
#[inline(always)]
pub fn store_if_none<const NONE: u8>(color: &AtomicU8, target: &AtomicU64, value: u64) -> bool {
    // SAFETY: a relaxed load and a release store, each of an atomic of that size.
    unsafe {
        asm!(
            // Stopping before the load is safe, so even a loop of nothing else has a safe point.
            "cmp byte ptr [{color}], {none}",
            crate::unsafe_range!("jne {is_set}", "mov [{target}], {value}"),
            none = const NONE,
            color = in(reg) color,
            target = in(reg) target,
            value = in(reg) value,
            is_set = label { return false },
            options(nostack),
        );
    }
    true
}

/// The 16 bytes at `address`, as the hardware sees them: they may be uninitialized.
///
/// # Safety
/// They are mapped, and aligned to their size.
#[inline(always)]
pub unsafe fn load_chunk(address: usize) -> __m128i {
    let chunk;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("movdqa {}, [{}]", out(xmm_reg) chunk, in(reg) address, options(readonly, nostack, preserves_flags))
    };
    chunk
}

/// Calls `work` with an address on this stack. All that the callers hold, in their
/// frames or in registers, lies above it, and all of `work`'s own frames below.
#[inline(never)]
pub fn with_registers_on_stack<T>(work: fn(usize) -> T) -> T {
    // A register that a call preserves is either unchanged here, or was pushed above.
    let mut registers = [0_usize; 5];
    let stack_pointer;
    // SAFETY: it writes only the array.
    unsafe {
        asm!(
            "mov [rax], rbx; mov [rax + 8], r12; mov [rax + 16], r13",
            "mov [rax + 24], r14; mov [rax + 32], r15",
            "mov rax, rsp",
            inout("rax") &raw mut registers => stack_pointer,
            options(preserves_flags),
        );
    }
    let result = core::hint::black_box(work)(stack_pointer);
    core::hint::black_box(&registers);
    result
}
