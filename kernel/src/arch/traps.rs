//! Exceptions and interrupts: from the CPU to Rust and back.
//!
//! Every vector has a stub, and arrives on a stack of the core's own. Handlers are
//! hard-float Rust, so the vector state is saved first, in an area just above that
//! stack. They run with preemption off and never switch goroutines.

use super::context::Position;
use super::core_local::CoreLocal;
use super::{stop, vector_state};
use core::arch::naked_asm;
use core::mem::offset_of;
use x86_64::registers::rflags::RFlags;

pub const NMI: u8 = 2;
pub const DOUBLE_FAULT: u8 = 8;
pub const PAGE_FAULT: u8 = 14;
pub const MACHINE_CHECK: u8 = 18;
/// The first vector that is not an exception.
pub const FIRST_INTERRUPT: u8 = 32;

/// The exceptions for which the CPU pushes an error code, a bit each.
const HAVE_ERROR_CODES: u32 = 1 << 8 | 0b11111 << 10 | 1 << 17 | 1 << 21 | 0b11 << 29;

const STUB_SIZE: usize = 16;

/// The interrupted state, as the stubs and the CPU push it.
#[repr(C)]
pub struct TrapFrame {
    rbp: usize,
    scratch: [usize; 10],
    vector: usize,
    pub error_code: usize,
    pub pc: usize,
    code_segment: usize,
    flags: usize,
    pub stack_pointer: usize,
    stack_segment: usize,
}

impl TrapFrame {
    pub fn vector(&self) -> u8 {
        self.vector as u8
    }

    pub fn position(&self) -> Position {
        Position { pc: self.pc, frame_pointer: self.rbp }
    }

    pub fn had_interrupts_on(&self) -> bool {
        RFlags::from_bits_retain(self.flags as u64).contains(RFlags::INTERRUPT_FLAG)
    }

    /// Makes the interrupted code call `async_preempt` before its next instruction.
    ///
    /// # Safety
    /// It is a goroutine with preemption on, and the word below its stack pointer
    /// is mapped. The target has no red zone, so that word is free.
    pub unsafe fn inject_async_preempt(&mut self) {
        self.stack_pointer -= size_of::<usize>();
        // SAFETY: the caller's promise.
        unsafe { (self.stack_pointer as *mut usize).write_unaligned(self.pc) };
        self.pc = stop::async_preempt as *const () as usize;
    }
}

/// What the manuals call an exception.
pub fn exception_name(vector: u8) -> &'static str {
    match vector {
        0 => "divide error",
        1 => "debug trap",
        3 => "breakpoint",
        6 => "invalid opcode",
        DOUBLE_FAULT => "double fault",
        12 => "stack-segment fault",
        13 => "general protection fault",
        PAGE_FAULT => "page fault",
        16 | 19 => "floating-point exception",
        MACHINE_CHECK => "machine check",
        _ => "exception",
    }
}

/// The address of the stub for `vector`.
pub(super) fn stub_address(vector: u8) -> usize {
    (stubs as *const () as usize).next_multiple_of(STUB_SIZE) + usize::from(vector) * STUB_SIZE
}

unsafe extern "sysv64" {
    fn gokern_trap(frame: &mut TrapFrame);
}

#[unsafe(naked)]
unsafe extern "sysv64" fn stubs() {
    naked_asm!(
        ".set .Lvector, 0",
        ".rept 256",
        ".balign {stub_size}",
        ".if .Lvector >= 32 || (({have_error_codes} >> (.Lvector & 31)) & 1) == 0",
        "push 0",
        ".endif",
        ".byte 0x6a, .Lvector", // push, as a sign-extended byte
        "jmp {enter_rust}",
        ".set .Lvector, .Lvector + 1",
        ".endr",
        stub_size = const STUB_SIZE,
        have_error_codes = const HAVE_ERROR_CODES,
        enter_rust = sym enter_rust,
    )
}

#[unsafe(naked)]
unsafe extern "sysv64" fn enter_rust() {
    naked_asm!(
        "push rax; push rcx; push rdx; push rsi; push rdi",
        "push r8; push r9; push r10; push r11; push rbx; push rbp",
        "cld",
        "lea rbx, [rsp + {frame_size}]",
        vector_state::transfer!("save"),
        "inc dword ptr gs:[{preemption}]",
        "mov rdi, rsp",
        "call {trap}",
        "dec dword ptr gs:[{preemption}]",
        vector_state::transfer!("rstor"),
        "pop rbp; pop rbx; pop r11; pop r10; pop r9; pop r8",
        "pop rdi; pop rsi; pop rdx; pop rcx; pop rax",
        "add rsp, 16",
        "iretq",
        frame_size = const size_of::<TrapFrame>(),
        preemption = const offset_of!(CoreLocal, preemption),
        components = sym vector_state::COMPONENTS,
        trap = sym gokern_trap,
    )
}
