//! The code that takes a starting core from real mode to Rust.
//!
//! A core starts at a page below 1 MiB, so the real-mode part is copied there. It
//! enters long mode in one step and jumps straight into the kernel's own text.

use super::paging::{self, physical_to_pointer};
use core::arch::{global_asm, naked_asm};
use core::mem::offset_of;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Release};
use x86_64::registers::control::{Cr0Flags, Cr4Flags, EferFlags};
use x86_64::structures::gdt::DescriptorFlags;

const IA32_EFER: u32 = 0xc000_0080;

/// Where the [`Parameters`] lie in the page.
const PARAMETERS: usize = 0x800;

/// What the copied code needs to know, since it cannot know where it is.
#[repr(C, packed)]
struct Parameters {
    gdt: [u64; 2],
    gdt_limit: u16,
    gdt_base: u32,
    long_mode_entry: u32,
    code_selector: u16,
    page_table: u32,
}

/// What a core needs to start. One is on offer at a time, and is claimed by a swap.
#[repr(C)]
pub struct Launch {
    pub core: usize,
    /// The top of its system stack.
    pub stack: usize,
    pub main: extern "sysv64" fn() -> !,
}

static OFFERED: AtomicPtr<Launch> = AtomicPtr::new(core::ptr::null_mut());

global_asm!(
    ".pushsection .rodata.trampoline, \"a\"",
    ".global gokern_trampoline, gokern_trampoline_long_mode, gokern_trampoline_end",
    ".code16",
    "gokern_trampoline:",
    "cli",
    "mov %cs, %ax",
    "mov %ax, %ds",
    "lgdtl {gdt_limit}",
    "mov ${cr4}, %eax",
    "mov %eax, %cr4",
    "mov {page_table}, %eax",
    "mov %eax, %cr3",
    "mov ${efer}, %ecx",
    "rdmsr",
    "or ${efer_bits}, %eax",
    "wrmsr",
    "mov ${cr0}, %eax",
    "mov %eax, %cr0",
    "ljmpl *{long_mode_entry}",
    ".code64",
    "gokern_trampoline_long_mode:",
    "movabs ${arrive}, %rax",
    "jmp *%rax",
    "gokern_trampoline_end:",
    ".popsection",
    gdt_limit = const PARAMETERS + offset_of!(Parameters, gdt_limit),
    page_table = const PARAMETERS + offset_of!(Parameters, page_table),
    long_mode_entry = const PARAMETERS + offset_of!(Parameters, long_mode_entry),
    cr4 = const Cr4Flags::PHYSICAL_ADDRESS_EXTENSION.bits(),
    efer = const IA32_EFER,
    efer_bits = const EferFlags::LONG_MODE_ENABLE.union(EferFlags::NO_EXECUTE_ENABLE).bits(),
    cr0 = const Cr0Flags::PAGING.union(Cr0Flags::PROTECTED_MODE_ENABLE).bits(),
    arrive = sym arrive,
    options(att_syntax),
);

unsafe extern "sysv64" {
    static gokern_trampoline: u8;
    static gokern_trampoline_long_mode: u8;
    static gokern_trampoline_end: u8;
}

/// Claims the launch on offer. A core that is unfit, or too late for one, halts.
#[unsafe(naked)]
unsafe extern "sysv64" fn arrive() -> ! {
    naked_asm!(
        "lea rbp, [rip + 3f]",
        "jmp {require_same_vector_state}",
        "3:",
        "xor edi, edi",
        "xchg rdi, [rip + {offered}]",
        "test rdi, rdi",
        "jz 2f",
        "mov rsp, [rdi + {stack}]",
        "mov rsi, [rdi + {core}]",
        "call {prepare_core}",
        "xor ebp, ebp",
        "call [rdi + {main}]",
        "2:",
        "hlt",
        "jmp 2b",
        require_same_vector_state = sym super::vector_state::require_same,
        offered = sym OFFERED,
        stack = const offset_of!(Launch, stack),
        core = const offset_of!(Launch, core),
        main = const offset_of!(Launch, main),
        prepare_core = sym super::entry::prepare_core,
    )
}

/// Copies the trampoline to physical address `page`.
///
/// # Safety
/// The page is below 1 MiB, otherwise unused, and mapped at its own address.
pub unsafe fn install(page: usize) {
    let start = &raw const gokern_trampoline;
    let offset = |label: *const u8| label.addr() - start.addr();
    let parameters = Parameters {
        gdt: [0, DescriptorFlags::KERNEL_CODE64.bits()],
        gdt_limit: 15,
        gdt_base: (page + PARAMETERS) as u32,
        long_mode_entry: (page + offset(&raw const gokern_trampoline_long_mode)) as u32,
        code_selector: 8,
        page_table: paging::root().try_into().expect("the lowest free frame is below 4 GiB"),
    };
    let page = physical_to_pointer(page);
    // SAFETY: the caller gives the page, and both parts fit in it.
    unsafe {
        page.copy_from_nonoverlapping(start, offset(&raw const gokern_trampoline_end));
        page.add(PARAMETERS).cast::<Parameters>().write(parameters);
    }
}

/// Offers `launch` to the next core that arrives.
///
/// # Safety
/// No running core has its number or its stack.
pub unsafe fn offer(launch: &'static Launch) {
    OFFERED.store(core::ptr::from_ref(launch).cast_mut(), Release);
}

/// Takes the offer back, and returns whether it was still unclaimed.
pub fn withdraw() -> bool {
    !OFFERED.swap(core::ptr::null_mut(), AcqRel).is_null()
}
