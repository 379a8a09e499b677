//! The x86-64 processor: registers, descriptor tables, the APIC and all assembly.
//!
//! Assembly calls upward in exactly three places, which `start::wiring` defines.

pub mod apic;
mod bytes;
pub mod collector;
pub mod context;
pub mod core_local;
pub mod descriptors;
pub mod entry;
pub mod features;
pub mod io_apic;
pub mod paging;
pub mod pic;
pub mod stop;
pub mod trampoline;
pub mod traps;
pub mod vector_state;

use x86_64::instructions::interrupts;

/// The time-stamp counter, read after every earlier load.
#[inline]
pub fn timestamp() -> u64 {
    // SAFETY: SSE2 and RDTSC are part of x86-64.
    unsafe {
        core::arch::x86_64::_mm_lfence();
        core::arch::x86_64::_rdtsc()
    }
}

/// Halts until the next interrupt, if `should_halt` holds with interrupts masked.
/// No interrupt can slip in between the two.
pub fn halt_if(should_halt: impl FnOnce() -> bool) {
    interrupts::disable();
    if should_halt() { interrupts::enable_and_hlt() } else { interrupts::enable() }
}

/// Calls `work(argument)` at the top of another stack, and never comes back. It goes
/// there by `iretq`, so that if this is an NMI's handler, NMIs can arrive again.
///
/// # Safety
/// The stack is a permanent one, and nothing needs what is on it.
pub unsafe fn restart_on<T: Copy>(stack_top: usize, work: fn(T) -> !, argument: T) -> ! {
    extern "sysv64" fn enter<T: Copy>(&(work, argument): &(fn(T) -> !, T)) -> ! {
        work(argument)
    }

    // The call may come from that very stack, so its parts move above the new frames.
    let call = (stack_top as *mut (fn(T) -> !, T)).wrapping_sub(1);
    // SAFETY: the caller gives up the stack, whose top is aligned to a page.
    unsafe {
        call.write((work, argument));
        core::arch::asm!(
            "mov rsi, rdi; and rsi, -16; mov rsp, rsi",
            "mov eax, ss; push rax; push rsi; pushfq",
            "mov eax, cs; push rax; lea rax, [rip + 2f]; push rax",
            "iretq",
            "2:",
            "xor ebp, ebp",
            "call {enter}",
            in("rdi") call,
            enter = sym enter::<T>,
            options(noreturn),
        )
    }
}

/// Stops this core for good.
pub fn halt_for_ever() -> ! {
    interrupts::disable();
    loop {
        x86_64::instructions::hlt();
    }
}
