//! Bringing up the network card, with the address that QEMU forwards ports to.

use rustix::mount::{MountFlags, mount};
use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

/// Loads the modules that `list` names, in order, and configures `eth0`.
pub fn start(list: &str) -> io::Result<()> {
    // Go reads the longest backlog from there.
    fs::create_dir("/proc")?;
    mount("proc", "/proc", "proc", MountFlags::empty(), None)?;
    for module in list.lines() {
        rustix::system::finit_module(File::open(module)?, c"", 0)?;
    }
    let mut address = libc::sockaddr { sa_family: libc::AF_INET as u16, sa_data: [0; _] };
    address.sa_data[2..6]
        .copy_from_slice(&Ipv4Addr::new(10, 0, 2, 15).octets().map(u8::cast_signed));
    configure(libc::SIOCSIFADDR, libc::__c_anonymous_ifr_ifru { ifru_addr: address })?;
    configure(libc::SIOCSIFFLAGS, libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 })
}

fn configure(command: libc::Ioctl, value: libc::__c_anonymous_ifr_ifru) -> io::Result<()> {
    let mut request = libc::ifreq { ifr_name: [0; _], ifr_ifru: value };
    request.ifr_name[..4].copy_from_slice(&b"eth0".map(u8::cast_signed));
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: both commands only read one `ifreq`.
    match unsafe { libc::ioctl(socket.as_raw_fd(), command, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
