//! A server in QEMU, cut off from all but one port of 127.0.0.1, and what it has cost so far.

use super::{Server, Trial};
use crate::guest::Guest;
use crate::options::Options;
use crate::programs::Programs;
use crate::{fetch, linux};
use anyhow::{Context, Result};
use fs_err as fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Machine {
    _guest: Guest,
    scratch: TempDir,
    pub port: u16,
}

/// Microseconds of the host's processors.
pub struct HostTime {
    pub guest: f64,
    pub network: f64,
}

impl Machine {
    pub fn boot(
        server: Server,
        trial: Trial,
        programs: &Programs,
        options: &Options,
    ) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut command = programs.gokern("boot");
        command.arg(format!("--forward={port}:80"));
        match trial {
            Trial::Rate { cores } => {
                command.args(["--accel", &options.accel, &format!("--smp={cores}")])
            }
            Trial::Busy => command.args(["--accel", &options.accel, "--smp=2"]),
            Trial::Instructions => command.args(["--icount", "--smp=1"]),
        };
        let directory = scratch.path().display();
        for arg in [
            "-pidfile",
            &format!("{directory}/pid"),
            "-qmp",
            &format!("unix:{directory}/qmp,server=on,wait=off"),
        ] {
            command.args(["--qemu-arg", arg]);
        }
        if let Some(peer) = programs.http_peers.get(&server.system()) {
            let mut files = fetch::network_modules(&peer.kernel)?;
            let list = files.iter().map(|(name, _)| format!("/{name}\n")).collect::<String>();
            let jobs = if server == Server::BareGo { "bare\n" } else { "\n" };
            files.extend([("modules", list.into()), ("jobs", jobs.into())]);
            linux::boot_instead(&mut command, peer, scratch.path(), files)?;
        }
        command.arg(programs.http_guest.as_ref().context("the server was not built")?);
        command.args((trial == Trial::Busy).then_some("--urgent"));
        let mut guest = Guest::start(command, PATIENCE)?;
        guest.read_until("listening on")?;
        Ok(Self { _guest: guest, scratch, port })
    }

    pub fn connect(&self) -> Result<TcpStream> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    /// All that the guest has executed. A halted core adds none.
    pub fn instructions(&self) -> Result<f64> {
        let socket_path = self.scratch.path().join("qmp");
        let mut monitor = UnixStream::connect(&socket_path)
            .with_context(|| format!("cannot connect to {}", socket_path.display()))?;
        monitor.set_read_timeout(Some(PATIENCE))?;
        monitor.write_all(br#"{"execute":"qmp_capabilities"}{"execute":"query-replay"}"#)?;
        let count = |line: String| {
            serde_json::from_str::<serde_json::Value>(&line).ok()?["return"]["icount"].as_f64()
        };
        let mut replies = BufReader::new(monitor).lines().map_while(Result::ok);
        replies.find_map(count).context("QEMU gave no count of instructions")
    }

    /// QEMU's first thread runs the user network, and the others the guest's cores.
    pub fn host_time(&self) -> Result<HostTime> {
        let pid = fs::read_to_string(self.scratch.path().join("pid"))?;
        let mut time = HostTime { guest: 0.0, network: 0.0 };
        for thread in fs::read_dir(format!("/proc/{}/task", pid.trim()))? {
            let thread = thread?;
            // A helper thread may have ended since the listing.
            let Ok(status) = fs::read_to_string(thread.path().join("stat")) else { continue };
            let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace();
            let user_and_system =
                fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
            let total =
                if thread.file_name() == pid.trim() { &mut time.network } else { &mut time.guest };
            *total += user_and_system * 1e6 / rustix::param::clock_ticks_per_second() as f64;
        }
        Ok(time)
    }
}
