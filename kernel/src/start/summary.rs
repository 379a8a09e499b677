//! What start-up found, a line for each step, so that a photograph of the screen
//! tells how far it got. The lines then stay at the top.

use crate::arch::{apic, features, vector_state};
use crate::cpu;
use crate::machine::clock::{self, Calibration};
use crate::machine::console::{self, Screen};
use crate::machine::firmware::Firmware;
use crate::machine::input::Sources;
use crate::machine::program;
use crate::memory;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use bootloader_api::info::{MemoryRegion, MemoryRegionKind};
use gokern_abi::MAX_CORES;

pub fn machine(regions: &[MemoryRegion], screen: Option<impl ToString>) {
    let program = program::bundle().args.iter().next().unwrap_or_default();
    line("gokern", || format!("{}, running {program}", env!("CARGO_PKG_VERSION")));
    line("machine", || {
        let is_uefi =
            |region: &MemoryRegion| matches!(region.kind, MemoryRegionKind::UnknownUefi(_));
        let firmware = if regions.iter().any(is_uefi) { "UEFI" } else { "BIOS" };
        let screen = screen.map_or("none".into(), |layout| layout.to_string());
        format!("{firmware}, {} MiB, screen {screen}", memory::bytes_total() >> 20)
    });
    line("cpu", || {
        let brand = raw_cpuid::CpuId::new().get_processor_brand_string();
        let brand = brand.as_ref().map_or("unnamed", |brand| brand.as_str().trim());
        format!("{brand}, {}", vector_state::widest())
    });
}

pub fn clock(Calibration { tsc_hz, references, timer_hz }: Calibration) {
    line("clock", || {
        let tsc = if features::has_invariant_tsc() { "invariant TSC" } else { "TSC" };
        let arat = if features::has_always_running_timer() { "with" } else { "without" };
        let (mhz, khz) = ((tsc_hz + 500_000) / 1_000_000, timer_hz / 1000);
        let reference = references.join(" and ");
        format!("{tsc} at {mhz} MHz by {reference}, APIC timer at {khz} kHz {arat} ARAT")
    });
}

pub fn cores(firmware: &Firmware) {
    line("cores", || {
        let (online, listed) = (cpu::online(), firmware.apic_ids.len());
        let listed = match listed {
            0 => "(no ACPI)".into(),
            1..=MAX_CORES => format!("of {listed}"),
            _ => format!("of {listed} (the limit is {MAX_CORES})"),
        };
        let mode = if apic::is_x2apic() { "x2APIC" } else { "xAPIC" };
        let clocks = match clock::largest_correction() {
            None => "TSCs in step".into(),
            Some(nanos) => format!("TSCs corrected by up to {nanos} ns"),
        };
        format!("{online} {listed}, {mode}, {clocks}")
    });
}

pub fn input(sources: Sources) {
    line("input", || {
        let all = [(sources.serial, "serial port"), (sources.keyboard, "PS/2 keyboard")];
        let found: Vec<_> = all.iter().filter(|source| source.0).map(|source| source.1).collect();
        if found.is_empty() { "none".into() } else { found.join(", ") }
    });
}

pub fn close() {
    console::show(b"\n");
    console::adjust_screen(Screen::fix_heading);
}

fn line(subject: &str, finding: impl FnOnce() -> String) {
    if console::has_operator() {
        console::show(format!("{subject:8}{}\n", finding()).as_bytes());
    }
}
