//! Giving a core its stacks and tables, and starting the others by INIT and SIPI.

use super::clock::{self, MICROSECOND, MILLISECOND, SECOND};
use super::skew;
use crate::arch::apic::{self, Message};
use crate::arch::context;
use crate::arch::core_local::CORES;
use crate::arch::descriptors::{self, TRAP_STACKS, Tables};
use crate::arch::paging::{self, PAGE_SIZE, Use};
use crate::arch::trampoline::{self, Launch};
use crate::cpu::{self, PreemptOff};
use crate::memory::{frames, permanent};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::MAX_CORES;
use x86_64::instructions::interrupts::without_interrupts;

const SYSTEM_STACK_SIZE: usize = 32 << 10;
const TRAP_STACK_SIZE: usize = 16 << 10;

/// What one core needs to take traps.
pub struct TrapStacks {
    tables: &'static mut Tables,
    tops: [usize; TRAP_STACKS],
}

impl TrapStacks {
    pub(super) fn new() -> Self {
        let tops = core::array::from_fn(|_| permanent::stack(TRAP_STACK_SIZE));
        Self { tables: Box::leak(Box::default()), tops }
    }

    /// Has this core take its traps here from now on.
    pub(super) fn install(self) {
        // SAFETY: the stacks are new, and this consumes them.
        without_interrupts(|| unsafe { descriptors::load(self.tables, self.tops) });
    }
}

/// Lets this core take exceptions, and gives it a system stack and its memory types.
pub fn set_up_core(off: &PreemptOff) {
    TrapStacks::new().install();
    // SAFETY: the stack is new, and a starting core has interrupts masked.
    unsafe { context::set_system_stack(off.core(), permanent::stack(SYSTEM_STACK_SIZE)) };
    paging::set_memory_types();
}

/// Lets this core take interrupts, once it unmasks them.
pub fn come_online(off: &PreemptOff) {
    off.core_local().apic_id.store(apic::enable(), Relaxed);
    if off.core() != 0 {
        skew::take_part();
    }
    cpu::come_online();
}

/// Starts cores from `apic_ids` one at a time, up to [`MAX_CORES`] in all. Each
/// calls `main`, which must [`come_online`]. Returns the ids that did not answer.
///
/// # Safety
/// `page` is the address of an unused frame below 1 MiB.
pub unsafe fn start_others(
    apic_ids: &[u32],
    page: usize,
    main: extern "sysv64" fn() -> !,
) -> Vec<u32> {
    let this = CORES[0].apic_id.load(Relaxed);
    let others = apic_ids.iter().copied().filter(|&id| id != this && apic::can_address(id));
    if others.clone().next().is_none() {
        return Vec::new();
    }
    // SAFETY: the caller gives the page, and the lower half is still empty.
    unsafe {
        frames::with(|frames| frames.map(page, page, Use::Code))
            .expect("too little memory to start");
        trampoline::install(page);
    }
    others.clone().for_each(|id| apic::send(id, Message::Init));
    clock::spin_for(10 * MILLISECOND);
    let wanted = others.take_while(|_| cpu::online() < MAX_CORES);
    wanted.filter(|&id| !start(id, (page / PAGE_SIZE) as u8, main)).collect()
}

fn start(apic_id: u32, page: u8, main: extern "sysv64" fn() -> !) -> bool {
    let core = cpu::online();
    let launch = Launch { core, stack: permanent::stack(2 * PAGE_SIZE), main };
    // SAFETY: the stack is new, and the number is the first that is not online.
    unsafe { trampoline::offer(Box::leak(Box::new(launch))) };
    let measurement = skew::Measurement::begin();
    let comes_online = |patience| {
        clock::spin_until(patience, || {
            measurement.sample();
            cpu::online() > core
        })
    };
    let has_answered = [200 * MICROSECOND, SECOND].into_iter().any(|patience| {
        apic::send(apic_id, Message::Startup(page));
        comes_online(patience)
    });
    if !has_answered && trampoline::withdraw() {
        apic::send(apic_id, Message::Init);
        return false;
    }
    // It has run our code and may hold a lock, so it cannot be left behind.
    assert!(comes_online(10 * SECOND), "the core with APIC id {apic_id} hung while starting");
    clock::add_core(core, measurement.finish());
    true
}
