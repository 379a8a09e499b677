//! Sending a vector to a test's own stub, through a copy of the kernel's IDT.

use core::arch::asm;
use gokern::prelude::*;

pub const DEBUG_TRAP: u8 = 1;

/// What `lidt` and `sidt` take.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
struct Table {
    limit: u16,
    base: usize,
}

/// This core uses the copy until it is dropped.
pub struct Gates {
    kernels: Table,
    copy: Box<[[u16; 8]; 256]>,
}

impl Gates {
    pub fn install() -> Self {
        assert_eq!(runtime::num_cpu(), 1, "it needs --smp 1");
        let mut kernels = Table::default();
        // SAFETY: the IDT has 256 gates, and the copy lives until `drop` has replaced it.
        unsafe {
            asm!("sidt [{}]", in(reg) &raw mut kernels);
            let copy = Box::new(*(kernels.base as *const [[u16; 8]; 256]));
            asm!("lidt [{}]", in(reg) &Table { base: copy.as_ptr().expose_provenance(), ..kernels });
            Self { kernels, copy }
        }
    }

    /// Points a gate at `stub`, on the same stack. Returns where it pointed.
    ///
    /// # Safety
    /// `stub` handles that vector and preserves every register. It does not come meanwhile.
    pub unsafe fn divert(&mut self, vector: u8, stub: unsafe extern "sysv64" fn()) -> usize {
        let gate = &mut self.copy[usize::from(vector)];
        let pieces = [0, 3, 4, 5].into_iter().zip([0, 16, 32, 48]);
        let trade = |(index, shift): (usize, usize)| {
            usize::from(core::mem::replace(&mut gate[index], (stub as usize >> shift) as u16))
                << shift
        };
        pieces.map(trade).sum()
    }
}

impl Drop for Gates {
    fn drop(&mut self) {
        // SAFETY: the kernel's table is static.
        unsafe { asm!("lidt [{}]", in(reg) &self.kernels) };
    }
}
