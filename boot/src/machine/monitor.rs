//! QEMU's monitor, in QMP, on a socket that has no name and so no other client.

use super::process::inherit;
use crate::paths;
use anyhow::{Context, Result, bail};
use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

/// A QEMU that takes longer over a command is stuck.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Monitor {
    socket: BufReader<UnixStream>,
    has_negotiated: bool,
    /// Where QEMU writes the memory that is asked for.
    scratch: File,
}

impl Monitor {
    /// Adds a monitor to `qemu`. The other end must stay open until it has been spawned.
    pub fn attach(qemu: &mut Command) -> Result<(Self, UnixStream)> {
        let ((ours, theirs), scratch) = (UnixStream::pair()?, paths::create_unnamed_file()?);
        ours.set_read_timeout(Some(PATIENCE))?;
        inherit(&scratch)?;
        qemu.args(["-chardev", &format!("socket,id=gokern-monitor,fd={}", inherit(&theirs)?)]);
        qemu.args(["-mon", "chardev=gokern-monitor,mode=control"]);
        Ok((Self { socket: BufReader::new(ours), has_negotiated: false, scratch }, theirs))
    }

    pub fn send_nmi(&mut self) -> Result<()> {
        self.execute("inject-nmi", json!({})).map(drop)
    }

    /// Stops every core, and the guest's clock.
    pub fn stop(&mut self) -> Result<()> {
        self.execute("stop", json!({})).map(drop)
    }

    /// Copies from the guest's physical memory, which may be running.
    pub fn read(&mut self, address: usize, bytes: &mut [u8]) -> Result<()> {
        // On macOS, opening `/dev/fd/N` shares the offset.
        self.scratch.rewind()?;
        let filename = format!("/dev/fd/{}", self.scratch.as_raw_fd());
        let arguments = json!({ "val": address, "size": bytes.len(), "filename": filename });
        self.execute("pmemsave", arguments)?;
        Ok(self.scratch.read_exact_at(bytes, 0)?)
    }

    /// A table of the user network's connections.
    pub fn describe_user_network(&mut self) -> Result<String> {
        let command = json!({ "command-line": "info usernet" });
        Ok(serde_json::from_value(self.execute("human-monitor-command", command)?)?)
    }

    fn execute(&mut self, command: &str, arguments: Value) -> Result<Value> {
        if !std::mem::replace(&mut self.has_negotiated, true) {
            self.execute("qmp_capabilities", json!({}))?;
        }
        let request = json!({ "execute": command, "arguments": arguments });
        self.send_request(&request).with_context(|| format!("QMP command {command} failed"))
    }

    fn send_request(&mut self, request: &Value) -> Result<Value> {
        self.socket.get_mut().write_all(request.to_string().as_bytes())?;
        // The greeting and events come on the same socket.
        loop {
            let line = (&mut self.socket).lines().next().context("QEMU has ended")??;
            let reply: Value = serde_json::from_str(&line)?;
            match (reply.get("return"), reply.get("error")) {
                (Some(value), _) => return Ok(value.clone()),
                (_, Some(error)) => bail!("QEMU replied {}", error["desc"]),
                _ => {}
            }
        }
    }
}
