//! TCP, UDP and DNS over IPv4, shaped like `std::net`. A call that must wait parks only
//! its goroutine.
//!
//! ```
//! #![no_std]
//! use gokern::net::TcpListener;
//! use gokern::prelude::*;
//!
//! fn main() -> io::Result<()> {
//!     for stream in TcpListener::bind("0.0.0.0:7")?.incoming() {
//!         let stream = stream?;
//!         go(move || {
//!             let mut buffer = [0; 1024];
//!             while let Ok(len @ 1..) = stream.read(&mut buffer)
//!                 && stream.write_all(&buffer[..len]).is_ok()
//!             {}
//!         });
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The first call starts the card, and waits for an address. Until then nothing here runs.

// Each imports only from those above it.
mod bell;
mod patience;
mod turns;

mod cards;

mod stack;

mod service;

mod port;

mod dns;

mod addresses;

mod listener;
mod stream;
mod udp;

pub use addresses::ToSocketAddrs;
pub use cards::{Card, MAX_FRAME};
pub use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
pub use dns::{lookup_host, lookup_host_with};
pub use embedded_io;
pub use listener::{Incoming, TcpListener};
pub use service::{address, attach, connections, set_connection_limit};
pub use stream::{Shutdown, TcpStream};
pub use udp::UdpSocket;
