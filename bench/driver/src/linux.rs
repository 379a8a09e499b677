//! Booting a peer's Linux, by way of `gokern boot`.
//!
//! So every system gets the same QEMU command line. `-kernel` takes precedence over
//! gokern's disk.

use crate::programs::Peer;
use anyhow::Result;
use fs_err::{self as fs, File};
use std::io::Cursor;
use std::path::Path;
use std::process::Command;

/// Linux at its fastest, and silent. A panic resets the machine, which ends QEMU.
const ARGUMENTS: &str = "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable clocksource=tsc";

/// Has `gokern boot` run `peer` with these extra `files`, and keeps its initramfs in `scratch`.
pub fn boot_instead(
    command: &mut Command,
    peer: &Peer,
    scratch: &Path,
    mut files: Vec<(&str, Vec<u8>)>,
) -> Result<()> {
    files.extend([("init", fs::read(&peer.init)?), ("peer", fs::read(&peer.program)?)]);
    let executable = |name| cpio::NewcBuilder::new(name).mode(0o100_755);
    let entries = files.into_iter().map(|(name, bytes)| (executable(name), Cursor::new(bytes)));
    let initramfs = scratch.join("initramfs");
    cpio::write_cpio(entries, File::create(&initramfs)?)?;
    for (option, value) in
        [("-kernel", &*peer.kernel), ("-initrd", &initramfs), ("-append", ARGUMENTS.as_ref())]
    {
        command.args(["--qemu-arg", option, "--qemu-arg"]).arg(value);
    }
    Ok(())
}

#[test]
fn a_missing_peer_file_is_named() {
    let [program, init, kernel] =
        ["/no/such/peer", "/no/such/init", "/no/such/kernel"].map(Into::into);
    let (peer, directory) = (Peer { program, init, kernel }, tempfile::tempdir().unwrap());
    let error =
        boot_instead(&mut Command::new("gokern"), &peer, directory.path(), Vec::new()).unwrap_err();
    assert!(error.to_string().contains("/no/such/init"), "{error}");
}
