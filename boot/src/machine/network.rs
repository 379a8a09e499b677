//! The machine's network card, on QEMU's user network.

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZeroU16;

#[derive(clap::Args)]
#[group(id = "network")]
pub struct Options {
    /// Pass TCP connections from a port of 127.0.0.1 to one of the guest's (repeatable)
    #[arg(long = "forward", value_name = "HOST_PORT:GUEST_PORT", value_parser = forward)]
    forwards: Vec<Forward>,
    /// Let the guest reach the host and whatever the host can reach
    #[arg(long)]
    outbound: bool,
    /// Attach this network card [default: virtio with --forward or --outbound, or else none]
    #[arg(long, value_name = "MODEL")]
    card: Option<Card>,
}

#[derive(Clone, Copy)]
struct Forward {
    host: NonZeroU16,
    guest: NonZeroU16,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Card {
    Virtio,
    E1000,
    E1000e,
}

fn forward(text: &str) -> Result<Forward, &'static str> {
    let ports = text.split_once(':').and_then(|(host, guest)| {
        Some(Forward { host: host.trim().parse().ok()?, guest: guest.trim().parse().ok()? })
    });
    ports.ok_or("expected two ports from 1 to 65535, such as 8080:80")
}

impl Options {
    pub fn has_card(&self) -> bool {
        self.card.is_some() || self.outbound || !self.forwards.is_empty()
    }

    /// QEMU's arguments. It is an error if a port cannot be had.
    pub fn arguments(&self) -> Result<Vec<String>> {
        if !self.has_card() {
            return Ok(Vec::new());
        }
        allow_many_connections();
        let mut network =
            format!("user,id=net,restrict={}", if self.outbound { "off" } else { "on" });
        for (index, Forward { host, guest }) in self.forwards.iter().enumerate() {
            let is_repeated = self.forwards[..index].iter().any(|earlier| earlier.host == *host);
            ensure!(!is_repeated, "--forward: port {host} is given twice");
            // QEMU would fail too, but without saying why.
            TcpListener::bind((Ipv4Addr::LOCALHOST, host.get()))
                .with_context(|| format!("--forward: cannot listen on 127.0.0.1:{host}"))?;
            network += &format!(",hostfwd=tcp:127.0.0.1:{host}-:{guest}");
        }
        let model = match self.card.unwrap_or(Card::Virtio) {
            Card::Virtio => "virtio-net-pci",
            Card::E1000 => "e1000",
            Card::E1000e => "e1000e",
        };
        // Without its ROM, firmware spends no time on booting from the network.
        let card = format!("{model},netdev=net,romfile=");
        Ok(vec!["-netdev".into(), network, "-device".into(), card])
    }
}

/// Lets many clients connect at once to the ports of the `qemu` that we started. It listens
/// with a backlog of one, which costs all but the first of a crowd a second or more.
#[cfg(target_os = "linux")]
pub fn deepen_backlogs(qemu: &std::process::Child) -> std::io::Result<()> {
    use rustix::net::{listen, sockopt::socket_acceptconn};
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

    let process = pidfd_open(Pid::from_child(qemu), PidfdFlags::empty())?;
    for entry in fs_err::read_dir(format!("/proc/{}/fd", qemu.id()))? {
        if let Ok(number) = entry?.file_name().to_string_lossy().parse()
            && let Ok(socket) = pidfd_getfd(&process, number, PidfdGetfdFlags::empty())
            && socket_acceptconn(&socket) == Ok(true)
        {
            // The host cuts this down to its own limit.
            listen(&socket, i32::MAX)?;
        }
    }
    Ok(())
}

/// Lets QEMU inherit as many files as the host allows, since each connection is one.
/// If the host refuses, the usual thousand remain.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

#[test]
fn only_outbound_lets_the_guest_out_and_ports_stay_on_loopback() {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
    let network = |forwards: &[Forward], outbound| {
        let options = Options { forwards: forwards.into(), outbound, card: None };
        options.arguments().unwrap().into_iter().nth(1)
    };
    let forwards = [forward(&format!("{port}:80")).unwrap()];
    assert_eq!(network(&[], false), None);
    assert_eq!(network(&[], true).unwrap(), "user,id=net,restrict=off");
    assert_eq!(
        network(&forwards, false).unwrap(),
        format!("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:80")
    );
}
