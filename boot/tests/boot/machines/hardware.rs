//! The `checkup` example on machines that differ, and what the summary says of each.

use super::bochs;
use super::pc::Firmware::{self, Bios, Uefi};
use super::pc::Pc;
use super::stick::Stick;
use crate::harness::{assert_has, number_after};

const PASSED: [&str; 3] = ["bit-identical", "checkup passed", "exit status 0"];

/// QEMU's options, and what must then be printed, in order.
type Variation = (&'static str, &'static [&'static str]);

const CORES: &[Variation] = &[
    ("-smp 1", &["1 of 1, xAPIC", "1 cores ran"]),
    ("-smp 3", &["3 of 3", "3 cores ran"]),
    ("-smp 8", &["8 of 8", "8 cores ran"]),
    ("-smp 6,sockets=2,cores=3", &["6 of 6", "6 cores ran"]),
    ("-smp 2,maxcpus=8", &["2 of 2", "2 cores ran"]),
    ("-smp 64", &["64 of 64", "64 cores ran"]),
];

const PROCESSORS: &[Variation] = &[
    ("-cpu qemu64", &["SSE", "Sse registers"]),
    ("-cpu Nehalem", &["Nehalem", "SSE", "Sse registers"]),
    ("-cpu SandyBridge", &["Sandy Bridge", "AVX", "Avx registers"]),
    ("-cpu EPYC", &["EPYC", "AVX", "Avx registers"]),
    ("-cpu max", &["AVX", "Avx registers"]),
];

const DEVICES: &[Variation] = &[
    ("-machine pit=off", &["by HPET"]),
    ("-machine hpet=off", &["by ACPI PM timer"]),
    ("-machine i8042=off", &["input   serial port\n"]),
    ("-machine pit=off,hpet=off,i8042=off", &["by ACPI PM timer", "input   serial port\n"]),
];

#[track_caller]
fn check(stick: &Stick, firmware: Firmware, (options, expected): (&str, &[&str])) -> String {
    println!("{firmware:?} {options}");
    let output = Pc::boot(stick, firmware, options).transcript();
    assert_has(&output, &[&[&*format!("{firmware:?}").to_uppercase()], expected, &PASSED].concat());
    // QEMU's APIC timer runs at 1 GHz / 16, so this checks the whole calibration.
    assert!(number_after(&output, "APIC timer at ").abs_diff(62_500) < 625, "{output}");
    output
}

fn check_everywhere(variations: &[Variation]) {
    let stick = Stick::new(&["checkup"]);
    for (firmware, chipset) in platforms() {
        for (options, expected) in variations {
            check(&stick, firmware, (&format!("-machine {chipset} {options}"), expected));
        }
    }
}

fn platforms() -> [(Firmware, &'static str); 4] {
    [(Bios, "pc"), (Bios, "q35"), (Uefi, "pc"), (Uefi, "q35")]
}

fn mebibytes_marked(output: &str) -> u64 {
    let line = output.lines().find(|line| line.ends_with("MiB kept their marks")).unwrap();
    number_after(line, "")
}

#[test]
fn a_uefi_machine_with_high_memory_gaps_in_its_ids_and_no_legacy_devices() {
    let options = "-machine q35,pit=off,hpet=off,i8042=off,max-ram-below-4g=128M -m 512M \
        -smp 6,sockets=2,cores=3 -cpu max,x2apic=off";
    let expected = ["6 of 6, xAPIC, TSCs in step", "input   serial port\n", "6 cores ran"];
    let output = check(&Stick::new(&["checkup"]), Uefi, (options, &expected));
    assert!(mebibytes_marked(&output) > 400, "{output}");
}

#[test]
fn a_small_bios_machine_with_dirty_memory_and_no_xsave() {
    let memory = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&memory, vec![0xa5; 64 << 20]).unwrap();
    let options = format!(
        "-cpu qemu64 -smp 3 -m 64M -machine pc,memory-backend=dirty \
         -object memory-backend-file,id=dirty,size=64M,mem-path={}",
        memory.path().display()
    );
    let expected = ["SSE", "3 of 3", "serial port, PS/2 keyboard", "Sse registers"];
    check(&Stick::new(&["checkup"]), Bios, (&options, &expected));
}

/// It never answers, so this is a dead core too.
#[test]
fn a_core_with_narrower_registers_is_left_out() {
    let options = "-smp 1,maxcpus=3,sockets=1,cores=3 \
        -device max-x86_64-cpu,socket-id=0,core-id=1,thread-id=0,avx=off,avx2=off \
        -device max-x86_64-cpu,socket-id=0,core-id=2,thread-id=0";
    let expected = ["APIC id 1 did not start", "2 of 3", "2 cores ran", "Avx registers"];
    check(&Stick::new(&["checkup"]), Bios, (options, &expected));
}

#[test]
fn without_acpi_one_core_runs_by_the_pit() {
    let expected = ["by PIT", "1 (no ACPI)", "serial port, PS/2 keyboard"];
    check(&Stick::new(&["checkup"]), Bios, ("-machine pc,acpi=off", &expected));
}

#[test]
fn bochs_has_x2apic_avx_512_and_a_real_fifo_and_here_skewed_clocks() {
    const SET_TSC_TO_2_TO_THE_36: [u8; 17] = [
        0x66, 0xb9, 0x10, 0, 0, 0, // mov ecx, IA32_TIME_STAMP_COUNTER
        0x66, 0xba, 0x10, 0, 0, 0, // mov edx, 1 << 4
        0x66, 0x31, 0xc0, // xor eax, eax
        0x0f, 0x30, // wrmsr
    ];
    let output = bochs::transcript(&Stick::new(&["checkup"]), &SET_TSC_TO_2_TO_THE_36);
    let expected = ["AVX-512", "2 of 2, x2APIC", "2 cores ran at once", "Avx512 registers"];
    assert_has(&output, &[&expected[..], &PASSED].concat());
    let mhz = bochs::MILLIONS_OF_INSTRUCTIONS_PER_SECOND;
    assert!(number_after(&output, "TSC at ").abs_diff(mhz) <= 1, "{output}");
    let skew_in_seconds = number_after(&output, "corrected by up to ") / 1_000_000_000;
    assert!(skew_in_seconds.abs_diff((1 << 36) / (mhz * 1_000_000)) < 20, "{output}");
    assert!(number_after(&output, "kept one time, in ") < 100, "{output}");
}

#[test]
#[ignore = "part of the full range"]
fn bochs_with_clocks_in_step_corrects_nothing() {
    let output = bochs::transcript(&Stick::new(&["checkup"]), &[]);
    assert_has(
        &output,
        &[&["invariant TSC", "2 of 2, x2APIC, TSCs in step"][..], &PASSED].concat(),
    );
}

#[test]
#[ignore = "part of the full range"]
fn the_default_image_runs_the_tour_everywhere() {
    let stick = Stick::new(&[""; 0]);
    for (firmware, chipset) in platforms() {
        let mut pc = Pc::boot(&stick, firmware, &format!("-machine {chipset}"));
        pc.qemu.wait_for("live: Sleepers").send(b"q");
        let output = pc.transcript();
        assert_has(&output, &["running tour", "End of the tour", "live: keys", "exit status 0"]);
    }
}

#[test]
#[ignore = "part of the full range"]
fn any_number_of_cores() {
    check_everywhere(CORES);
}

#[test]
#[ignore = "part of the full range"]
fn cores_past_the_limit_are_left_out() {
    let expected = ["64 of 72 (the limit is 64)", "64 cores ran"];
    check(&Stick::new(&["checkup"]), Bios, ("-machine q35 -smp 72 -m 64M", &expected));
}

#[test]
#[ignore = "part of the full range"]
fn any_processor() {
    check_everywhere(PROCESSORS);
}

#[test]
#[ignore = "part of the full range"]
fn any_device_missing() {
    check_everywhere(DEVICES);
    check(&Stick::new(&["checkup"]), Uefi, ("-vga none", &["screen none"]));
}

#[test]
#[ignore = "part of the full range"]
fn any_amount_of_memory() {
    let stick = Stick::new(&["checkup"]);
    for (firmware, chipset) in platforms() {
        for (mebibytes, at_least) in [(64, 16), (6144, 5800)] {
            let options = format!("-machine {chipset} -m {mebibytes}M");
            let output = check(&stick, firmware, (&options, &[]));
            assert!(mebibytes_marked(&output) >= at_least, "{output}");
        }
    }
}

#[test]
#[ignore = "part of the full range"]
fn without_a_hypervisor_clocks_are_cross_checked_and_drift_is_expected() {
    let stick = Stick::new(&["checkup"]);
    for (hpet, references) in [("on", "HPET and ACPI PM timer"), ("off", "PM timer and PIT")] {
        let options = format!("-cpu Nehalem,hypervisor=off -smp 3 -machine hpet={hpet}");
        check(&stick, Bios, (&options, &[references, "TSCs corrected by up to 0 ns"]));
    }
}
