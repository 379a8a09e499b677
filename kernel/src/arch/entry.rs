//! The first instructions of each core: what must hold before any Rust runs.

use super::core_local::{CORES, CoreLocal, NOTHING_DEFERRED};
use core::arch::naked_asm;
use core::mem::offset_of;
use x86_64::registers::control::{Cr0Flags, Cr4Flags};

const IA32_GS_BASE: u32 = 0xc000_0101;

unsafe extern "sysv64" {
    fn gokern_boot(info: *const ()) -> !;
}

/// Where the loader jumps, with the boot information in `rdi`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "sysv64" fn _start(info: *const ()) -> ! {
    naked_asm!(
        "xor esi, esi",
        "call {prepare_core}",
        "xor ebp, ebp",
        "and rsp, -16",
        "call {boot}",
        prepare_core = sym prepare_core,
        boot = sym gokern_boot,
    )
}

/// Enables SSE, which compiled code uses, and points GS at the `CoreLocal` of core
/// `esi`, which prologues read. Preemption starts off. Preserves `rdi` and `rsi`.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn prepare_core() {
    naked_asm!(
        "mov rax, cr0",
        "and rax, {cr0_keep}",
        "or rax, {cr0_set}",
        "mov cr0, rax",
        "mov rax, cr4",
        "or rax, {cr4_set}",
        "mov cr4, rax",
        "imul rax, rsi, {core_local_size}",
        "add rax, offset {cores}",
        "mov [rax + {id}], esi",
        "mov dword ptr [rax + {preemption}], {preemption_off}",
        "mov rdx, rax",
        "shr rdx, 32",
        "mov ecx, {gs_base}",
        "wrmsr",
        "jmp {enable_vector_state}",
        cr0_keep = const !Cr0Flags::EMULATE_COPROCESSOR
            .union(Cr0Flags::TASK_SWITCHED)
            .union(Cr0Flags::CACHE_DISABLE)
            .union(Cr0Flags::NOT_WRITE_THROUGH)
            .bits() as i64,
        cr0_set = const Cr0Flags::MONITOR_COPROCESSOR
            .union(Cr0Flags::NUMERIC_ERROR)
            .union(Cr0Flags::WRITE_PROTECT)
            .bits(),
        cr4_set = const Cr4Flags::OSFXSR
            .union(Cr4Flags::OSXMMEXCPT_ENABLE)
            .union(Cr4Flags::MACHINE_CHECK_EXCEPTION)
            .bits(),
        core_local_size = const size_of::<CoreLocal>(),
        cores = sym CORES,
        id = const offset_of!(CoreLocal, id),
        preemption = const offset_of!(CoreLocal, preemption),
        preemption_off = const NOTHING_DEFERRED | 1,
        gs_base = const IA32_GS_BASE,
        enable_vector_state = sym super::vector_state::enable,
    )
}
