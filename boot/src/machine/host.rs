//! What this host has to run the machine with, and how to install what it lacks.

use crate::subprocess;
use anyhow::{Context, Error, Result, anyhow};
use fs_err as fs;
use std::path::Path;
use std::process::Command;

pub const QEMU: &str = "qemu-system-x86_64";

/// Replaces `error` with the command that installs QEMU, if it means that QEMU is missing.
pub fn explain_qemu_error(error: Error) -> Error {
    if subprocess::is_not_found(&error) { missing(QEMU) } else { error }
}

/// Gives the command that installs QEMU and its firmware on this system.
pub fn missing(what: &str) -> Error {
    let commands = [
        ("/usr/bin/apt-get", "sudo apt-get install qemu-system-x86 ovmf"),
        ("/usr/bin/dnf", "sudo dnf install qemu-system-x86 edk2-ovmf"),
        ("/usr/bin/pacman", "sudo pacman -S qemu-system-x86 edk2-ovmf"),
        ("/usr/bin/zypper", "sudo zypper install qemu-x86 qemu-ovmf-x86_64"),
    ];
    let found = commands.iter().find(|(manager, _)| Path::new(manager).exists());
    anyhow!("{what} is missing; run: {}", found.map_or("brew install qemu", |found| found.1))
}

/// Left to choose, a QEMU that has none would open a VNC port instead.
pub fn window_system() -> Result<&'static str> {
    let help = subprocess::capture_stdout(Command::new(QEMU).args(["-display", "help"]))
        .map_err(explain_qemu_error)?;
    let offered = String::from_utf8_lossy(&help);
    let is_offered = |name: &&str| offered.lines().any(|line| line == *name);
    ["cocoa", "gtk", "sdl"].into_iter().find(is_offered).context(
        "--display: this QEMU cannot open a window; \
         install qemu-system-gui (Debian, Ubuntu) or qemu-ui-gtk",
    )
}

/// Some virtual machines offer `/dev/kvm` without the hardware for it, and a boot then hangs.
pub fn has_kvm() -> bool {
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cpu.split_whitespace().any(|flag| flag == "vmx" || flag == "svm")
        && fs::File::options().read(true).write(true).open("/dev/kvm").is_ok()
}
