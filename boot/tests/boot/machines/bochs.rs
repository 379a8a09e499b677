//! Bochs, which has what QEMU's emulation lacks: x2APIC, AVX-512, a TSC for each
//! core, MSRs that fault, and a UART that loses what it has no room for.

use super::pc::{HALTED, poll};
use super::stick::Stick;
use crate::harness::Running;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// Also the rate of the TSC, whatever CPUID says.
pub const MILLIONS_OF_INSTRUCTIONS_PER_SECOND: u64 = 50;

/// Boots two cores, and returns what came on the serial port. The BIOS first calls
/// `real_mode_code` on the first core, as an option ROM.
pub fn transcript(stick: &Stick, real_mode_code: &[u8]) -> String {
    let folder = TempDir::new().unwrap();
    let write = |name, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let (disk, cylinders) =
        (stick.path.display(), fs::metadata(&stick.path).unwrap().len() / (16 * 32 * 512));
    let settings = format!(
        "cpu: model=corei7_skylake_x, count=2, ips={MILLIONS_OF_INSTRUCTIONS_PER_SECOND}000000, \
              ignore_bad_msrs=0, reset_on_triple_fault=0
        megs: 128
        display_library: sdl2
        sound: driver=dummy
        speaker: enabled=0
        optromimage1: file=option.rom, address=0xd0000
        ata0-master: type=disk, path=\"{disk}\", cylinders={cylinders}, heads=16, spt=32
        boot: disk
        com1: enabled=1, mode=file, dev=serial
        panic: action=fatal
        log: log\n"
    );
    write("bochsrc", settings.as_bytes());
    write("option.rom", &option_rom(real_mode_code));
    write("debugger", b"continue\n");

    assert!(
        Command::new("bochs").arg("--help").output().is_ok(),
        "this test needs Bochs, with SDL"
    );
    let mut bochs = Command::new("bochs");
    bochs.args(["-q", "-f", "bochsrc", "-rc", "debugger"]).env("SDL_VIDEODRIVER", "dummy");
    let _running = Running::start(bochs.current_dir(&folder));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
    poll(|| match read("serial").replace("\r\n", "\n") {
        serial if serial.contains(HALTED) => Ok(serial),
        serial => {
            let log = read("log");
            assert!(!log.contains(">>PANIC<<"), "{log}\n{serial}");
            Err(format!("{log}\n{serial}"))
        }
    })
}

fn option_rom(code: &[u8]) -> Vec<u8> {
    const ONE_SECTOR_HEADER: [u8; 3] = [0x55, 0xaa, 1];
    const FAR_RETURN: u8 = 0xcb;
    let mut rom = [&ONE_SECTOR_HEADER, code, &[FAR_RETURN]].concat();
    rom.resize(511, 0);
    rom.push(rom.iter().fold(0, |checksum: u8, &byte| checksum.wrapping_sub(byte)));
    rom
}
