//! Filling every register, spinning, and reading them all back.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, _xgetbv};
use core::array::from_fn;
use core::mem::offset_of;

/// A set of vector registers, by their width in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
pub enum Vectors {
    Sse = 16,
    Avx = 32,
    Avx512 = 64,
}

impl Vectors {
    pub fn widest() -> Self {
        let has_xsave = __cpuid(1).ecx & 1 << 27 != 0;
        // SAFETY: CPUID says that the kernel has enabled XGETBV.
        match has_xsave.then(|| unsafe { _xgetbv(0) }) {
            Some(enabled) if enabled & 0xe0 != 0 => Self::Avx512,
            Some(enabled) if enabled & 0x4 != 0 => Self::Avx,
            _ => Self::Sse,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
pub struct RegisterFile {
    /// All but `rsp`, in the order of [`general!`].
    general: [u64; 15],
    flags: u64,
    x87: [i64; 8],
    mxcsr: u32,
    vectors: Vectors,
    vector: [[u8; 64]; 32],
    masks: [u16; 8],
}

/// The carry and direction flags, which counting down leaves alone.
const STEADY_FLAGS: u64 = 0x401;

/// Repeats an instruction for each general register `\r`, at offset `.Lat`. `rdi` is last.
macro_rules! general {
    ($line:literal) => {
        concat!(
            ".set .Lat, 0\n.irp r, rax,rbx,rcx,rdx,rsi,rbp,r8,r9,r10,r11,r12,r13,r14,r15,rdi\n",
            $line,
            "\n.set .Lat, .Lat + 8\n.endr"
        )
    };
}

/// Repeats the instruction that suits the vectors, for each register `\n`.
macro_rules! vectors {
    ($sse:literal, $avx:literal, $avx512:literal, $mask:literal) => {
        concat!(
            "cmp qword ptr [rdi + {vectors}], 32\nje 4f\nja 5f\n",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n", $sse, "\n.endr\njmp 6f\n",
            "4:\n.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n", $avx, "\n.endr\njmp 6f\n",
            "5:\n.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
            $avx512, "\n.endr\n.irp n, 0,1,2,3,4,5,6,7\n", $mask, "\n.endr\n6:"
        )
    };
}

impl RegisterFile {
    /// Random values in the registers that exist, and zero in the rest.
    pub fn random(seed: u64, vectors: Vectors) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_wide = vectors == Vectors::Avx512;
        let exists = |register, byte| (is_wide || register < 16) && byte < vectors as usize;
        Self {
            general: from_fn(|_| random.u64(..)),
            flags: if seed.is_multiple_of(2) { 0 } else { STEADY_FLAGS },
            x87: from_fn(|_| random.i64(..)),
            mxcsr: 0x1f80 | (seed as u32 % 4) << 13,
            vectors,
            vector: from_fn(|register| {
                from_fn(|byte| if exists(register, byte) { random.u8(..) } else { 0 })
            }),
            masks: from_fn(|_| if is_wide { random.u16(..) } else { 0 }),
        }
    }

    /// Loads the registers, spins `turns` times, and returns what they then hold.
    pub fn hold_for(&self, turns: u64) -> Self {
        let mut found = Self::random(0, self.vectors);
        // SAFETY: the CPU has these vectors. Whatever the ABI or the compiler reserves
        // is saved and restored, the x87 stack ends empty, and only `found` is written.
        unsafe {
            asm!(
                "push rbx; push rbp; pushfq; push 0; stmxcsr [rsp]; push rsi; push rdx",
                vectors!(
                    r"movups xmm\n, [rdi + {vector} + 64 * \n]",
                    r"vmovups ymm\n, [rdi + {vector} + 64 * \n]",
                    r"vmovups zmm\n, [rdi + {vector} + 64 * \n]",
                    r"kmovw k\n, [rdi + {masks} + 2 * \n]"
                ),
                r".irp n, 7,6,5,4,3,2,1,0; fild qword ptr [rdi + {x87} + 8 * \n]; .endr",
                "ldmxcsr [rdi + {mxcsr}]",
                "pushfq; pop rax; and rax, ~{steady}; or rax, [rdi + {flags}]; push rax; popfq",
                general!(r"mov \r, [rdi + .Lat]"),

                "2: dec qword ptr [rsp]",
                "jnz 2b",

                "pushfq; xchg rdi, [rsp + 16]",
                general!(r"mov [rdi + .Lat], \r"),
                "pop rax; and eax, {steady}; pop rcx; or rax, rcx; mov [rdi + {flags}], rax",
                "pop qword ptr [rdi + 14 * 8]",
                r".irp n, 0,1,2,3,4,5,6,7; fistp qword ptr [rdi + {x87} + 8 * \n]; .endr",
                vectors!(
                    r"movups [rdi + {vector} + 64 * \n], xmm\n",
                    r"vmovups [rdi + {vector} + 64 * \n], ymm\n",
                    r"vmovups [rdi + {vector} + 64 * \n], zmm\n",
                    r"kmovw [rdi + {masks} + 2 * \n], k\n"
                ),
                "stmxcsr [rdi + {mxcsr}]; ldmxcsr [rsp]; pop rax; popfq; pop rbp; pop rbx",
                in("rdi") self,
                in("rsi") &raw mut found,
                in("rdx") turns,
                out("r12") _, out("r13") _, out("r14") _, out("r15") _,
                clobber_abi("sysv64"),
                steady = const STEADY_FLAGS,
                flags = const offset_of!(Self, flags),
                x87 = const offset_of!(Self, x87),
                mxcsr = const offset_of!(Self, mxcsr),
                vectors = const offset_of!(Self, vectors),
                vector = const offset_of!(Self, vector),
                masks = const offset_of!(Self, masks),
            );
        }
        found
    }
}
