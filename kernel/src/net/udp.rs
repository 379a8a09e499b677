//! `UdpSocket`.

use super::addresses::{ToSocketAddrs, as_destination, try_each};
use super::port::{Port, holds_port};
use crate::context::Context;
use crate::io::{Error, ErrorKind, Result};
use crate::time::Duration;
use alloc::sync::Arc;
use core::net::SocketAddr;

/// A UDP port. It keeps 256 datagrams unread, and drops those that come after.
pub struct UdpSocket(Arc<Port>);

holds_port!(UdpSocket, Udp);

impl UdpSocket {
    fn context(&self) -> Context {
        self.0.patience.lock().context.clone().unwrap_or_default()
    }

    /// Sends one datagram of up to 1472 bytes. It never waits for room.
    pub fn send_to(&self, bytes: &[u8], addresses: impl ToSocketAddrs) -> Result<usize> {
        self.0.patience.lock().check()?;
        try_each(addresses, &self.context(), |peer| {
            let peer = as_destination(peer);
            self.0.with(|stack, port| stack.udp.send(&mut stack.host, port, peer, bytes))
        })?;
        Ok(bytes.len())
    }

    /// Waits for a datagram, and returns its length and sender. What does not fit is lost.
    pub fn recv_from(&self, buffer: &mut [u8]) -> Result<(usize, SocketAddr)> {
        self.receive(buffer, false)
    }

    /// [`Self::recv_from`], leaving the datagram to be received again.
    pub fn peek_from(&self, buffer: &mut [u8]) -> Result<(usize, SocketAddr)> {
        self.receive(buffer, true)
    }

    fn receive(&self, buffer: &mut [u8], is_peek: bool) -> Result<(usize, SocketAddr)> {
        let (peer, bytes) = self.0.wait_for(|stack, port| {
            let datagrams = &mut stack.udp.inbox(port).datagrams;
            if is_peek { datagrams.front().cloned() } else { datagrams.pop_front() }
        })?;
        let len = bytes.len().min(buffer.len());
        buffer[..len].copy_from_slice(&bytes[..len]);
        Ok((len, peer.into()))
    }

    /// Chooses the peer for [`Self::send`], and from now on hears nobody else.
    pub fn connect(&self, addresses: impl ToSocketAddrs) -> Result<()> {
        try_each(addresses, &self.context(), |peer| {
            self.0.with(|stack, port| {
                let (inbox, peer) = (stack.udp.inbox(port), as_destination(peer));
                inbox.source_for(&stack.host, peer).map(|_| inbox.peer = Some(peer))
            })
        })
    }

    /// [`Self::send_to`] the peer.
    pub fn send(&self, bytes: &[u8]) -> Result<usize> {
        self.send_to(bytes, self.peer_addr()?)
    }

    /// [`Self::recv_from`], without the sender.
    pub fn recv(&self, buffer: &mut [u8]) -> Result<usize> {
        self.recv_from(buffer).map(|(len, _)| len)
    }

    /// What [`Self::connect`] chose.
    pub fn peer_addr(&self) -> Result<SocketAddr> {
        let peer = self.0.with(|stack, port| stack.udp.inbox(port).peer);
        peer.map(Into::into).ok_or(Error::new(ErrorKind::NotConnected, "the socket has no peer"))
    }

    /// Makes each later receive fail with `TimedOut` if it waits this long. Zero is an error.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        self.0.patience.lock().set_timeout(timeout)
    }

    /// What [`Self::set_read_timeout`] set.
    pub fn read_timeout(&self) -> Result<Option<Duration>> {
        Ok(self.0.patience.lock().timeout)
    }
}
