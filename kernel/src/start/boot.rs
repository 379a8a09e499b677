//! The order in which the machine comes up.

use super::summary;
use crate::arch::paging::{self, PAGE_SIZE, PHYSICAL_MAP};
use crate::arch::{self, apic, pic};
use crate::cpu::{self, PreemptOff};
use crate::machine::console::{self, Screen};
use crate::machine::firmware::Firmware;
use crate::machine::{clock, input, interrupts, program, serial, shutdown, smp};
use crate::memory::{frames, heap, permanent};
use crate::sched::{dispatch, knobs, processor};
use bootloader_api::BootInfo;
use bootloader_api::config::{BootloaderConfig, Mapping};
use bootloader_api::info::MemoryRegionKind;
use core::ops::Range;
use gokern_abi::settings::Settings;

#[used]
#[unsafe(link_section = ".bootloader-config")]
static LOADER_CONFIG: [u8; BootloaderConfig::SERIALIZED_LEN] = {
    let mut config = BootloaderConfig::new_default();
    config.mappings.physical_memory = Some(Mapping::FixedAddress(PHYSICAL_MAP as u64));
    config.mappings.dynamic_range_start = Some(0xffff_c000_0000_0000);
    config.mappings.dynamic_range_end = Some(0xffff_dfff_ffff_f000);
    config.serialize()
};

/// # Safety
/// Called once, with what the loader passed and the count that `_start` set.
pub unsafe fn first_core(info: &'static mut BootInfo) -> ! {
    let entered_at = arch::timestamp();
    // SAFETY: the caller's promise.
    let off = unsafe { PreemptOff::inherit() };
    // SAFETY: as above.
    let (transmitter, receiver) = unsafe { serial::open() }.unzip();
    console::attach_port(transmitter);
    let ramdisk = info.ramdisk_addr.into_option().expect("the image has no ramdisk");
    // SAFETY: the loader mapped the ramdisk, and keeps it out of usable memory.
    program::init(unsafe {
        core::slice::from_raw_parts(ramdisk as *const u8, info.ramdisk_len as usize)
    });
    console::greet();

    let usable =
        info.memory_regions.iter().filter(|region| region.kind == MemoryRegionKind::Usable);
    let usable = usable.map(|region| region.start as usize..region.end as usize);
    // SAFETY: the loader says that nothing uses these ranges.
    unsafe { set_up_memory(usable.clone()) };
    smp::set_up_core(&off);
    pic::silence();
    // SAFETY: the framebuffer is the loader's, and the other cores start later.
    let screen = (info.framebuffer.take())
        .and_then(|framebuffer| unsafe { Screen::new(framebuffer, program::bundle().font) });
    let layout = screen.as_ref().map(|screen| screen.layout());
    console::attach_screen(screen);
    summary::machine(&info.memory_regions, layout);

    // SAFETY: the address is the loader's.
    let firmware =
        info.rsdp_addr.into_option().map(|rsdp| unsafe { Firmware::read(rsdp as usize) });
    let firmware = firmware.unwrap_or_default();
    let settings =
        Settings::parse(program::bundle().env, |_| {}).unwrap_or_else(|error| panic!("{error}"));
    // SAFETY: the APIC's page is not memory.
    apic::choose_mode(|page| unsafe { permanent::device(page, PAGE_SIZE) });
    smp::come_online(&off);
    summary::clock(clock::calibrate(&firmware, entered_at));
    if let Some(seconds) = settings.reboot_after {
        shutdown::reboot_after(seconds, firmware.reset_switch);
    }
    if let Some(page) = low_page(usable) {
        // SAFETY: the page is usable, and the frame allocator leaves low memory alone.
        for id in unsafe { smp::start_others(&firmware.apic_ids, page, other_core) } {
            crate::eprintln!("gokern: the core with APIC id {id} did not start");
        }
    }
    summary::cores(&firmware);
    interrupts::init(&firmware);
    summary::input(input::init(&firmware, receiver));
    summary::close();

    knobs::init(settings);
    processor::init();
    cpu::others(&off).for_each(|core| apic::interrupt(core, apic::WAKE));
    dispatch::begin(off, || {
        crate::diagnostics::init(settings);
        super::main::spawn();
    })
}

extern "sysv64" fn other_core() -> ! {
    // SAFETY: the trampoline set the count to one.
    let off = unsafe { PreemptOff::inherit() };
    smp::set_up_core(&off);
    smp::come_online(&off);
    while processor::all().is_empty() {
        arch::halt_if(|| processor::all().is_empty());
    }
    dispatch::begin(off, || {})
}

/// # Safety
/// As for [`frames::init`].
unsafe fn set_up_memory(usable: impl Iterator<Item = Range<usize>> + Clone) {
    // SAFETY: the caller's promise.
    let end = unsafe { frames::init(usable) };
    // The first frame is the lowest, and a starting core needs its table below 4 GiB.
    let root = frames::with(|frames| frames.take(1)).expect("too little memory to start");
    // SAFETY: the frame is new, and `LOADER_CONFIG` keeps all we use in the upper half.
    unsafe { paging::leave_lower_half(root * PAGE_SIZE) };
    heap::init(end);
}

/// A page that a core in real mode can start from. Page zero stays unmapped.
fn low_page(mut usable: impl Iterator<Item = Range<usize>>) -> Option<usize> {
    usable.find_map(|range| {
        let last = (range.end.min(0x9_0000) / PAGE_SIZE).checked_sub(1)? * PAGE_SIZE;
        (last >= range.start.max(PAGE_SIZE)).then_some(last)
    })
}
