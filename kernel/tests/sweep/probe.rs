//! Aiming the APIC timer at one instruction, and seeing where it lands.
//!
//! The kernel is unchanged. A copy of its IDT sends the timer through a stub that notes
//! the interrupted address, and the debug trap to one that lists the instructions run.

use crate::gates::{DEBUG_TRAP, Gates};
use alloc::collections::BTreeSet;
use core::arch::{asm, naked_asm};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use gokern::hw::{Mmio, map_mmio};
use gokern::prelude::*;
use x86_64::instructions::interrupts::without_interrupts;
use x86_64::registers::rflags::RFlags;

const APIC_PAGE: u64 = 0xfee0_0000;
const TIMER_ENTRY: usize = 0x320;
const TIMER_COUNT: usize = 0x380;
/// QEMU's APIC runs at 1 GHz, and the kernel divides that by 16.
const INSTRUCTIONS_PER_TICK: usize = 16;
/// How long after [`Probe::run`] is called its work begins, at least.
pub const LEAD: Duration = Duration::from_nanos(640);

const STI: u8 = 0xfb;
const MAX_STEPS: usize = 1 << 16;

static KERNELS_STUB: AtomicUsize = AtomicUsize::new(0);
/// Where the timer first landed since this was zero.
static LANDED_AT: AtomicUsize = AtomicUsize::new(0);
static STEP_COUNT: AtomicUsize = AtomicUsize::new(0);
/// Each step's address and flags.
static STEPS: [[AtomicUsize; 2]; MAX_STEPS] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

#[unsafe(naked)]
unsafe extern "sysv64" fn on_timer() {
    naked_asm!(
        "cmp qword ptr [rip + {landed_at}], 0",
        "jne 2f",
        "push qword ptr [rsp]",
        "pop qword ptr [rip + {landed_at}]",
        "2: jmp [rip + {stub}]",
        landed_at = sym LANDED_AT,
        stub = sym KERNELS_STUB,
    )
}

#[unsafe(naked)]
unsafe extern "sysv64" fn on_step() {
    naked_asm!(
        "push rax",
        "mov rax, [rip + {count}]",
        "inc qword ptr [rip + {count}]",
        "and eax, {max} - 1; shl eax, 4",
        "push qword ptr [rsp + 8]; pop qword ptr [rax + {steps}]",
        "push qword ptr [rsp + 24]; pop qword ptr [rax + {steps} + 8]",
        "pop rax",
        "iretq",
        count = sym STEP_COUNT,
        max = const MAX_STEPS,
        steps = sym STEPS,
    )
}

/// What to do to a piece of work.
#[derive(Clone, Copy)]
pub enum Aim {
    /// Trap after each of its instructions.
    Step,
    /// Fire the timer so many instructions after the first that it can reach.
    Offset(usize),
}

pub struct Probe {
    apic: Mmio,
    _gates: Gates,
}

impl Probe {
    pub fn install() -> Self {
        let mut gates = Gates::install();
        // SAFETY: only the timer's count is written, and the kernel's handler may be called at
        // any time.
        let apic = unsafe { map_mmio(APIC_PAGE, 4096) };
        // SAFETY: both stubs preserve every register.
        without_interrupts(|| unsafe {
            KERNELS_STUB.store(gates.divert(apic.read::<u32>(TIMER_ENTRY) as u8, on_timer), SeqCst);
            gates.divert(DEBUG_TRAP, on_step);
        });
        Self { apic, _gates: gates }
    }

    /// Runs `work`, and returns where the timer landed, unless the work ended first.
    /// Either way the timer has fired, and the same instructions run for any `aim`.
    #[inline(never)]
    pub fn run(&self, aim: Aim, work: &mut dyn FnMut()) -> Option<usize> {
        let lead = LEAD.as_nanos() as usize;
        let (trap_flag, ticks, delay) = match aim {
            Aim::Step => (RFlags::TRAP_FLAG.bits(), u32::MAX as usize, lead),
            Aim::Offset(offset) => {
                let (ticks, rest) =
                    (offset / INSTRUCTIONS_PER_TICK, offset % INSTRUCTIONS_PER_TICK);
                let margin = 2 * INSTRUCTIONS_PER_TICK;
                (0, lead / INSTRUCTIONS_PER_TICK + ticks, lead + margin - rest)
            }
        };
        STEP_COUNT.store(0, SeqCst);
        self.apic.write(TIMER_COUNT, ticks as u32);
        LANDED_AT.store(0, SeqCst);
        // SAFETY: it counts a register down, and `on_step` handles the trap.
        unsafe {
            asm!("2: loop 2b", "pushfq; or [rsp], {}; popfq", in(reg) trap_flag, inout("rcx") delay => _);
        }
        black_box(work)();
        // SAFETY: it only ends the traps.
        unsafe { asm!("pushfq; btr qword ptr [rsp], 8; popfq") };
        let landed_at = LANDED_AT.load(SeqCst);
        if landed_at == 0 {
            self.apic.write(TIMER_COUNT, 1_u32);
        }
        (landed_at != 0).then_some(landed_at)
    }

    /// The instructions that [`Aim::Step`] has just listed, where an interrupt could come.
    pub fn interruptible_steps(&self) -> BTreeSet<usize> {
        let count = STEP_COUNT.load(SeqCst);
        let steps: Vec<_> =
            STEPS[..count].iter().map(|step| step.each_ref().map(|it| it.load(SeqCst))).collect();
        let is_enabled = |flags: usize| flags as u64 & RFlags::INTERRUPT_FLAG.bits() != 0;
        // `sti` holds interrupts off for one more instruction. Under the trap flag, QEMU 10 lets
        // one in there all the same, and so comes to that instruction twice.
        // SAFETY: an instruction ran from there.
        let is_sti = |&pc: &usize| unsafe { *(pc as *const u8) } == STI;
        let held_off = steps.iter().map(|&[pc, _]| pc).filter(is_sti).map(|pc| pc + 1).collect();
        let enabled = steps.iter().skip(1).filter(|&&[_, flags]| is_enabled(flags));
        &BTreeSet::from_iter(enabled.map(|&[pc, _]| pc)) - &held_off
    }
}
