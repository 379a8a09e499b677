//! The bytes that QEMU's user network still holds when the program ends.
//!
//! QEMU acknowledges what the guest sends before a slow client has room for it. The guest
//! cannot tell, and ending QEMU then would lose those bytes.

use crate::output;
use anyhow::Result;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

/// How long clients may go without reading.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);

/// Waits until the process `qemu` has passed everything on, for as long as clients keep
/// reading. `describe` gives its table of connections. Returns false if `is_late` ended the wait.
pub fn drain(
    qemu: u32,
    mut describe: impl FnMut() -> Result<String>,
    is_late: impl Fn() -> bool,
) -> bool {
    let (mut least, mut since) = (u64::MAX, Instant::now());
    loop {
        let Backlog { held, unsent } = match describe() {
            Ok(table) => Backlog::measure(qemu, &table),
            Err(error) => {
                output::note(format_args!("cannot tell whether clients got everything: {error}"));
                return true;
            }
        };
        if held == 0 {
            return true;
        } else if is_late() {
            output::note(format_args!("{held} bytes are lost: clients had yet to read them"));
            return false;
        } else if unsent < least {
            (least, since) = (unsent, Instant::now());
        } else if since.elapsed() >= PATIENCE {
            output::note(format_args!("{held} bytes are lost: no client read for {PATIENCE:?}"));
            return true;
        }
        std::thread::sleep(POLL);
    }
}

#[derive(Default)]
struct Backlog {
    /// The bytes that would end with QEMU.
    held: u64,
    /// Those, and the ones ahead of them in the host's sockets. QEMU refills a socket only
    /// when much of it is empty, so for a long time `held` shows nothing of a slow reader.
    unsent: u64,
}

impl Backlog {
    fn measure(qemu: u32, table: &str) -> Self {
        let mut backlog = Self::default();
        for (socket, held) in table.lines().filter_map(parse_row).filter(|&(_, held)| held != 0) {
            backlog.held += held;
            backlog.unsent += held + send_queue(qemu, socket).unwrap_or(0);
        }
        backlog
    }
}

/// A row has the state and the socket first. It ends with what is held for the host, and
/// then what is held for the guest.
fn parse_row(row: &str) -> Option<(RawFd, u64)> {
    let mut fields = row.trim_start().strip_prefix("TCP[")?.split_whitespace();
    let socket = fields.nth(1)?.parse().ok().filter(|&socket| socket >= 0)?;
    Some((socket, fields.nth_back(1)?.parse().ok()?))
}

/// How many bytes the peer of one of `qemu`'s sockets has yet to acknowledge.
#[cfg(target_os = "linux")]
fn send_queue(qemu: u32, socket: RawFd) -> Option<u64> {
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
    use std::os::fd::AsRawFd;

    let process = pidfd_open(Pid::from_raw(qemu.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
    let socket = pidfd_getfd(process, socket, PidfdGetfdFlags::empty()).ok()?;
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and this request writes one `int` (tcp(7), SIOCOUTQ).
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes.try_into().ok().filter(|_| status == 0)
}

#[cfg(not(target_os = "linux"))]
fn send_queue(_: u32, _: RawFd) -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(socket: RawFd) -> String {
        format!("  TCP[CLOSE_WAIT]  {socket}  127.0.0.1  8080  10.0.2.15  80  500  7\n")
    }

    #[test]
    fn only_a_timeout_replaces_the_status() {
        let this = std::process::id();
        assert!(drain(this, || anyhow::bail!("QEMU has ended"), || true));
        assert!(drain(this, || Ok(String::new()), || true));
        assert!(!drain(this, || Ok(table(RawFd::MAX)), || true));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn what_waits_in_the_hosts_socket_counts_as_unsent() {
        use std::io::Write;
        use std::net::{Ipv4Addr, TcpListener, TcpStream};
        use std::os::fd::AsRawFd;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        stream.set_nonblocking(true).unwrap();
        while stream.write(&[0; 4096]).is_ok() {}
        let backlog = Backlog::measure(std::process::id(), &table(stream.as_raw_fd()));
        assert_eq!(backlog.held, 500);
        assert!(backlog.unsent > backlog.held);
    }
}
