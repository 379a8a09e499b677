//! QEMU's command line.

use super::options::{Accelerator, Options};
use super::{firmware, host};
use anyhow::{Result, bail, ensure};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// With less, the firmware can hang without a word.
const MIN_UEFI_MEBIBYTES: u64 = 48;

const READ_ONLY: &str = "format=raw,readonly=on";

/// A QEMU that boots `disk`, with the serial port on its standard streams.
pub fn command(options: &Options, disk: &str) -> Result<Command> {
    let host_cores = std::thread::available_parallelism()?.get();
    let cores = options.smp.map_or(host_cores.clamp(2, 4), usize::from);
    let mut qemu = Command::new(host::QEMU);
    // The BIOS loader needs a video card, seen or not.
    qemu.args(["-nodefaults", "-no-reboot", "-vga", "std", "-serial", "stdio"]);
    let is_left_to_us = |option: &str| !options.extra.iter().any(|arg| arg == option);
    if is_left_to_us("-display") {
        qemu.args(["-display", if options.display { host::window_system()? } else { "none" }]);
    }
    if is_left_to_us("-accel") {
        qemu.args(["-accel", accelerator(options)?]);
    }
    // While it counts instructions, QEMU 10 aborts on a read of the x2APIC's timer.
    let features = if options.icount { ",x2apic=off" } else { "" };
    qemu.args(["-cpu", &format!("{}{features}", options.cpu)]);
    qemu.args(["-smp", &cores.to_string(), "-m", &format!("{}M", options.mem)]);
    attach_disk(&mut qemu, options, disk);
    if options.icount {
        // Without `sleep=off`, an idle guest's clock would follow the host's, as it
        // must if it is to wait for the host's packets.
        let sleep = if options.network.has_card() { "on" } else { "off" };
        qemu.args(["-icount", &format!("shift=0,sleep={sleep}")]);
    }
    qemu.args(options.network.arguments()?);
    if options.uefi {
        ensure!(
            options.mem >= MIN_UEFI_MEBIBYTES,
            "--uefi needs --mem {MIN_UEFI_MEBIBYTES}M or more"
        );
        let firmware = firmware::find().ok_or_else(|| host::missing("UEFI firmware"))?;
        qemu.arg("-drive").arg(format!("if=pflash,{READ_ONLY},file={firmware}"));
    }
    if options.is_recording() {
        // Out of reach of Ctrl-C, so that the last events can still be read.
        qemu.process_group(0);
    }
    qemu.args(&options.extra);
    Ok(qemu)
}

/// Firmware polls most disks for as long as the host takes, and waits for the date to
/// settle. What that leaves in the TSC and in memory changes how long the collector scans.
/// So a machine that can replay has an SD card, which QEMU reads within one instruction,
/// and a date that follows guest time. The card is slower, and OVMF has no driver for it.
fn attach_disk(qemu: &mut Command, options: &Options, disk: &str) {
    let file = format!("file.locking=off,file={disk}");
    if options.icount && !options.uefi && !options.network.has_card() {
        // QEMU refuses a card that is read-only.
        qemu.arg("-drive").arg(format!("if=none,id=boot,format=raw,{file}"));
        qemu.args(["-device", "sdhci-pci", "-device", "sd-card,drive=boot", "-rtc", "clock=vm"]);
    } else {
        qemu.arg("-drive").arg(format!("if=virtio,{READ_ONLY},{file}"));
    }
}

fn accelerator(options: &Options) -> Result<&'static str> {
    Ok(match (options.accel, options.icount) {
        (Accelerator::Kvm, true) => bail!("--icount needs emulation, not --accel kvm"),
        (_, true) => "tcg",
        (Accelerator::Kvm | Accelerator::Auto, _) if host::has_kvm() => "kvm",
        (Accelerator::Kvm, _) => {
            bail!("--accel kvm needs access to /dev/kvm, and a CPU with vmx or svm")
        }
        _ => "tcg,thread=multi",
    })
}
