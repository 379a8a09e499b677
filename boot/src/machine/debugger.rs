//! `--gdb`: QEMU's stub on a loopback port, and the patched program for its symbols.

use super::process::inherit;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use tempfile::NamedTempFile;

/// Global, since the file must go even if a signal ends the command.
static PROGRAM: Mutex<Option<NamedTempFile>> = Mutex::new(None);

pub struct Debugger {
    /// What to type in a shell.
    pub command: String,
    _listener: TcpListener,
}

impl Debugger {
    /// Has `qemu` listen on a free port.
    pub fn attach(qemu: &mut Command, elf: &[u8]) -> Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("--gdb: cannot open a port")?;
        let socket = format!("fd={},server=on,wait=off,nodelay=on", inherit(&listener)?);
        qemu.args(["-chardev", &format!("socket,id=gokern-gdb,{socket}")]);
        qemu.args(["-gdb", "chardev:gokern-gdb"]);

        let mut program = tempfile::Builder::new().prefix("gokern-").suffix(".elf").tempfile()?;
        program.write_all(elf).context("--gdb: cannot write the program")?;
        let path = program.path().display().to_string();
        let (path, address) = (shlex::try_quote(&path)?, listener.local_addr()?);
        let command = format!("gdb {path} -ex 'target remote {address}'");
        *PROGRAM.lock() = Some(program);
        Ok(Self { command, _listener: listener })
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        remove_program();
    }
}

pub fn remove_program() {
    *PROGRAM.lock() = None;
}
