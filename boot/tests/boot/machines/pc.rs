//! A QEMU whose only disk is a USB stick, and its monitor.

use super::firmware;
use super::screen::{Letters, Picture, UNREADABLE};
use super::stick::Stick;
use crate::harness::Running;
use rustix::process::Signal;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// The last word of a program that has ended.
pub const HALTED: &str = "; halted";

const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Firmware {
    Bios,
    Uefi,
}

/// QEMU's monitor, on a socket in a folder of its own.
pub struct Monitor {
    listener: UnixListener,
    socket: Option<UnixStream>,
    folder: TempDir,
}

impl Monitor {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let listener = UnixListener::bind(folder.path().join("monitor")).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { listener, socket: None, folder }
    }

    /// The options that make a QEMU connect.
    pub fn options(&self) -> [String; 2] {
        ["-monitor".into(), format!("unix:{}", self.folder.path().join("monitor").display())]
    }

    pub fn ask(&mut self, command: &str) -> String {
        let socket = self.socket.get_or_insert_with(|| {
            let mut socket = poll(|| self.listener.accept().map_err(|error| error.to_string())).0;
            socket.set_nonblocking(false).unwrap();
            read_to_prompt(&mut socket);
            socket
        });
        writeln!(socket, "{command}").unwrap();
        read_to_prompt(socket)
    }

    /// Presses each of `keys`, which are QEMU's names with spaces between.
    pub fn press(&mut self, keys: &str) {
        keys.split(' ').for_each(|key| _ = self.ask(&format!("sendkey {key} 10")));
    }

    pub fn picture(&mut self) -> Picture {
        let file = self.folder.path().join("screen.ppm");
        self.ask(&format!("screendump {}", file.display()));
        Picture::parse(&std::fs::read(file).unwrap())
    }

    /// The text on the screen, once it holds `marker` and no half-drawn letter.
    #[track_caller]
    pub fn read_screen(&mut self, letters: Letters, marker: &str) -> String {
        poll(|| match self.picture().text(letters) {
            text if text.contains(marker) && !text.contains(UNREADABLE) => Ok(text),
            text => Err(format!("no {marker:?} on the screen:\n{text}")),
        })
    }
}

fn read_to_prompt(socket: &mut UnixStream) -> String {
    let (mut reply, mut buffer) = (Vec::new(), [0; 4096]);
    while !reply.ends_with(b"(qemu) ") {
        let len = socket.read(&mut buffer).unwrap();
        assert_ne!(len, 0, "QEMU has ended");
        reply.extend(&buffer[..len]);
    }
    String::from_utf8_lossy(&reply).into()
}

/// Looks until there is something to see.
#[track_caller]
pub fn poll<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(state) => assert!(started.elapsed() < PATIENCE, "{state}"),
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}

pub struct Pc {
    /// Its standard streams are the serial port.
    pub qemu: Running,
    pub monitor: Monitor,
    _stick: Stick,
}

impl Pc {
    /// `options` have spaces between them, and override two cores and 256 MiB.
    pub fn boot(stick: &Stick, firmware: Firmware, options: &str) -> Self {
        let monitor = Monitor::new();
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(["-nodefaults", "-display", "none", "-accel", "tcg"]).args(monitor.options());
        qemu.args(["-device", "qemu-xhci", "-device", "usb-storage,drive=stick", "-drive"]);
        qemu.arg(format!("if=none,id=stick,format=raw,readonly=on,file={}", stick.path.display()));
        if firmware == Firmware::Uefi {
            let ovmf = firmware::find().expect("OVMF is missing");
            qemu.args(["-drive", &format!("if=pflash,format=raw,readonly=on,file={ovmf}")]);
        }
        let defaults = [
            "-cpu max",
            "-smp 2",
            "-m 256M",
            "-vga std",
            "-serial stdio",
            "-action reboot=shutdown",
        ];
        let options: Vec<_> = options.split_whitespace().collect();
        for (name, value) in defaults.iter().filter_map(|default| default.split_once(' ')) {
            if !options.contains(&name) {
                qemu.args([name, value]);
            }
        }
        Self { qemu: Running::start(qemu.args(options)), monitor, _stick: stick.clone() }
    }

    /// What the kernel sent on the serial port, up to the end of the program.
    #[track_caller]
    pub fn transcript(mut self) -> String {
        let output = self.qemu.wait_for(HALTED).signal(Signal::KILL).finish().text();
        output[output.find("gokern  ").unwrap_or(0)..].replace("\r\n", "\n")
    }
}
