//! The GDT, TSS and IDT, which send each vector to its stub on the right stack.

use super::{traps, vector_state};
use spin::Once;
use x86_64::VirtAddr;
use x86_64::instructions::tables::{lidt, load_tss};
use x86_64::registers::segmentation::{CS, DS, ES, SS, Segment};
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable};
use x86_64::structures::idt::{Entry, HandlerFunc};
use x86_64::structures::tss::TaskStateSegment;

/// How many stacks a core takes traps on.
pub const TRAP_STACKS: usize = 5;

/// Traps that can interrupt one another's handlers get different stacks.
fn stack_for(vector: u8) -> u16 {
    match vector {
        traps::FIRST_INTERRUPT.. => 0,
        traps::PAGE_FAULT => 1,
        traps::NMI => 2,
        traps::DOUBLE_FAULT | traps::MACHINE_CHECK => 3,
        _ => 4,
    }
}

/// One core's tables.
#[derive(Default)]
pub struct Tables {
    gdt: GlobalDescriptorTable,
    tss: TaskStateSegment,
}

#[unsafe(link_section = ".bss.gokern.unscanned")]
static IDT: Once<[Entry<HandlerFunc>; 256]> = Once::new();

/// Makes this core take traps on the stacks that end at `tops`.
///
/// # Safety
/// They are permanent, zeroed, page-aligned stacks in the upper half, for this
/// purpose alone, and interrupts are masked.
pub unsafe fn load(tables: &'static mut Tables, tops: [usize; TRAP_STACKS]) {
    let Tables { gdt, tss } = tables;
    for (index, top) in tops.into_iter().enumerate() {
        let below_save_area = top - vector_state::area_layout().size();
        tss.interrupt_stack_table[index] = VirtAddr::new(below_save_area as u64);
    }
    let code = gdt.append(Descriptor::kernel_code_segment());
    let data = gdt.append(Descriptor::kernel_data_segment());
    let task = gdt.append(Descriptor::tss_segment(tss));
    gdt.load();
    // SAFETY: the selectors belong to the table just loaded. GS keeps its base.
    unsafe {
        CS::set_reg(code);
        SS::set_reg(data);
        DS::set_reg(data);
        ES::set_reg(data);
        load_tss(task);
    }

    let idt = IDT.call_once(|| core::array::from_fn(|vector| gate(vector as u8)));
    let pointer = DescriptorTablePointer {
        limit: size_of_val(idt) as u16 - 1,
        base: VirtAddr::from_ptr(idt),
    };
    // SAFETY: the table is static and full, and every core's GDT has the same layout.
    unsafe { lidt(&pointer) };
}

/// Resets the machine with an exception that nothing can handle.
pub fn triple_fault() -> ! {
    // SAFETY: nothing runs after this.
    unsafe {
        lidt(&DescriptorTablePointer { limit: 0, base: VirtAddr::zero() });
        core::arch::asm!("ud2", options(noreturn))
    }
}

fn gate(vector: u8) -> Entry<HandlerFunc> {
    let mut gate = Entry::missing();
    let stub = VirtAddr::new(traps::stub_address(vector) as u64);
    // SAFETY: the stub suits this vector, and `load` fills every stack index.
    unsafe { gate.set_handler_addr(stub).set_stack_index(stack_for(vector)) };
    gate
}
