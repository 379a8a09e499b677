//! The x87, SSE, AVX and AVX-512 registers: XSAVE where it exists, else FXSAVE.

use super::core_local::CoreLocal;
use core::alloc::Layout;
use core::arch::naked_asm;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use x86_64::registers::control::Cr4Flags;
use x86_64::registers::xcontrol::XCr0Flags;

/// The state that goroutines may use, where the CPU has it.
const WANTED: XCr0Flags = XCr0Flags::X87
    .union(XCr0Flags::SSE)
    .union(XCr0Flags::AVX)
    .union(XCr0Flags::OPMASK)
    .union(XCr0Flags::ZMM_HI256)
    .union(XCr0Flags::HI16_ZMM);

const FXSAVE_SIZE: usize = 512;
const CPUID_XSAVE_BIT: u32 = 26;
static DEFAULT_MXCSR: u32 = 0x1f80;

/// XCR0, or zero without XSAVE. The first core chooses, and the others copy it.
pub(super) static COMPONENTS: AtomicU32 = AtomicU32::new(0);
static AREA_SIZE: AtomicUsize = AtomicUsize::new(FXSAVE_SIZE);

/// Enables the wanted state on core `esi`. It is assembly because a program built
/// for AVX uses AVX in all of its Rust. Preserves `rdi` and `rsi`.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn enable() {
    naked_asm!(
        "push rbx",
        "mov eax, 1",
        "cpuid",
        "bt ecx, {xsave_bit}",
        "jnc 3f",
        "mov rax, cr4",
        "or rax, {osxsave}",
        "mov cr4, rax",
        "test esi, esi",
        "jnz 2f",
        "mov eax, 0xd; xor ecx, ecx; cpuid", // eax: the components that exist
        "and eax, {wanted}",
        "mov [rip + {components}], eax",
        "2:",
        "mov eax, [rip + {components}]",
        "xor edx, edx; xor ecx, ecx; xsetbv",
        "mov eax, 0xd; xor ecx, ecx; cpuid", // ebx: the size of those enabled
        "mov [rip + {area_size}], rbx",
        "3:",
        "pop rbx",
        "jmp {reset}",
        xsave_bit = const CPUID_XSAVE_BIT,
        osxsave = const Cr4Flags::OSXSAVE.bits(),
        wanted = const WANTED.bits(),
        components = sym COMPONENTS,
        area_size = sym AREA_SIZE,
        reset = sym reset,
    )
}

/// Jumps to `rbp` if this core has all the state that the first one enabled, and
/// otherwise halts: a goroutine could not migrate to it. It needs no stack.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn require_same() -> ! {
    naked_asm!(
        "mov esi, [rip + {components}]",
        "test esi, esi",
        "jz 2f",
        "mov eax, 1",
        "cpuid",
        "bt ecx, {xsave_bit}",
        "jnc 3f",
        "mov eax, 0xd; xor ecx, ecx; cpuid",
        "not eax",
        "test eax, esi",
        "jnz 3f",
        "2:",
        "jmp rbp",
        "3:",
        "hlt",
        "jmp 3b",
        components = sym COMPONENTS,
        xsave_bit = const CPUID_XSAVE_BIT,
    )
}

/// The name of the widest registers that goroutines may use.
pub fn widest() -> &'static str {
    match XCr0Flags::from_bits_truncate(COMPONENTS.load(Relaxed).into()) {
        enabled if enabled.contains(XCr0Flags::HI16_ZMM) => "AVX-512",
        enabled if enabled.contains(XCr0Flags::AVX) => "AVX",
        _ => "SSE",
    }
}

/// The text that `"save"`s the state in the area at `rbx`, or `"rstor"`s it from there. It
/// clobbers `eax` and the flags, and needs [`COMPONENTS`] as the operand `components`.
///
/// The CPU masks `edx:eax` with XCR0, whose upper half is zero, so `edx` can be anything.
macro_rules! transfer {
    ($direction:literal) => {
        concat!(
            "mov eax, [rip + {components}]; test eax, eax; jnz 6f\n",
            concat!("fx", $direction, "64 [rbx]; jmp 7f\n"),
            concat!("6: x", $direction, "64 [rbx]\n"),
            "7:",
        )
    };
}
pub(super) use transfer;

/// Gives the state that the ABI promises at a call, whatever a preempted goroutine
/// left: an empty x87 stack, default rounding and clean upper lanes.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn reset() {
    naked_asm!(
        "fninit",
        "ldmxcsr [rip + {mxcsr}]",
        "test dword ptr [rip + {components}], {avx}",
        "jz 2f",
        "vzeroupper",
        "2:",
        "ret",
        mxcsr = sym DEFAULT_MXCSR,
        components = sym COMPONENTS,
        avx = const XCr0Flags::AVX.bits(),
    )
}

/// The shape of a save area. A new one must be zeroed, for XSAVE's header.
pub fn area_layout() -> Layout {
    Layout::from_size_align(AREA_SIZE.load(Relaxed), 64)
        .expect("CPUID gives a small size")
        .pad_to_align()
}

/// The addresses of the vector registers in the save area at `area`. The x87 state and MXCSR come
/// before them.
pub fn get_register_range(area: usize) -> core::ops::Range<usize> {
    const XMM0_OFFSET: usize = 160;
    area + XMM0_OFFSET..area + AREA_SIZE.load(Relaxed)
}

/// Clears the registers that earlier goroutines left in `core`'s spare areas.
///
/// # Safety
/// That core is stopped or is the caller's, with preemption off.
pub unsafe fn wipe_spare_areas(core: &CoreLocal) {
    let (spares, link) = (SpareAreas(core), size_of::<usize>());
    // SAFETY: a spare area is unused, and apart from its link this makes it as new.
    spares
        .iter()
        .for_each(|area| unsafe { area.add(link).write_bytes(0, area_layout().size() - link) });
}

/// The save areas that a core keeps for the next goroutines to stop on it.
pub struct SpareAreas<'a>(&'a CoreLocal);

impl<'a> SpareAreas<'a> {
    /// # Safety
    /// `core` is the caller's, and no goroutine runs on it while this exists.
    pub unsafe fn of(core: &'a CoreLocal) -> Self {
        Self(core)
    }

    /// How many there are, counting no further than `limit`.
    pub fn count_up_to(&self, limit: usize) -> usize {
        self.iter().take(limit).count()
    }

    fn iter(&self) -> impl Iterator<Item = NonNull<u8>> {
        let first = NonNull::new(self.0.spare_areas.load(Relaxed));
        core::iter::successors(first, |&area| NonNull::new(self.after(area)))
    }

    /// Adds an area.
    ///
    /// # Safety
    /// The caller gives up `area`, which is zeroed and has [`area_layout`].
    pub unsafe fn push(&self, area: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { area.cast().write(self.0.spare_areas.load(Relaxed)) };
        self.0.spare_areas.store(area.as_ptr(), Relaxed);
    }

    /// Removes an area.
    pub fn pop(&self) -> Option<NonNull<u8>> {
        let area = NonNull::new(self.0.spare_areas.load(Relaxed))?;
        self.0.spare_areas.store(self.after(area), Relaxed);
        Some(area)
    }

    fn after(&self, spare: NonNull<u8>) -> *mut u8 {
        // SAFETY: `push` and the stop stubs write the link into every spare area.
        unsafe { spare.cast().read() }
    }
}
