//! `net` and `hw`. Clients are on 127.0.0.1, and no guest can reach anything else.

mod devices;
mod http;
mod options;
mod streams;

use crate::harness::Running;
use crate::kernel::passes;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

/// Turns a hang into a failure.
const DEADLINE: Duration = Duration::from_secs(300);

/// A free port, below those that the host gives to clients, and apart from other tests'.
fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 500) as u16 * 40;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}

/// A guest that listens on its port 80.
struct Server {
    running: Running,
    port: u16,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let port = free_port();
        let mut running = Running::start(command.arg(format!("--forward={port}:80")));
        running.wait_for("listening on");
        Self { running, port }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }
}

#[test]
fn on_a_card_made_of_software() {
    let with = |options: &[&str]| {
        passes(
            "network",
            &[&["--env=GOKERN_IP=10.9.0.1/24", "--env=GOKERN_DNS=10.9.0.2"], options].concat(),
        );
    };
    with(&["--smp=1", "--icount"]);
    with(&["--smp=2", "--icount", "--env=GOKERN_GATEWAY=10.9.0.2", "gateway", "quick_handlers"]);
    with(&["--smp=2", "--skip=slow", "--env=GODEBUG=preemptus=100"]);
}
