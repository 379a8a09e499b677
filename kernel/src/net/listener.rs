//! `TcpListener`.

use super::port::{Port, holds_port};
use super::stream::TcpStream;
use crate::context::Context;
use crate::io::Result;
use alloc::sync::Arc;
use core::net::SocketAddr;

/// A port that takes TCP connections. They are opened without waiting for
/// [`Self::accept`], which any number of goroutines can call. Dropping the listener and
/// its clones resets those that were not accepted.
pub struct TcpListener(Arc<Port>);

holds_port!(TcpListener, Tcp);

impl TcpListener {
    /// Waits for a connection, and returns it with the peer's address. The stream does not
    /// inherit the listener's settings.
    pub fn accept(&self) -> Result<(TcpStream, SocketAddr)> {
        let stream = self.0.wait_for(|stack, port| {
            stack.tcp.accept(port).map(|key| TcpStream::new(self.0.network, stack, key))
        })?;
        stream.peer_addr().map(|peer| (stream, peer))
    }

    /// The results of [`Self::accept`], without end.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming(self)
    }

    /// Lets this many connections wait to be accepted, instead of 4096, and at least one.
    /// Further requests get no answer, so their clients try again.
    pub fn set_backlog(&self, backlog: usize) {
        self.0.with(|stack, port| stack.tcp.listener(port).backlog = backlog.max(1));
    }
}

/// The iterator from [`TcpListener::incoming`].
#[derive(Debug)]
pub struct Incoming<'a>(&'a TcpListener);

impl Iterator for Incoming<'_> {
    type Item = Result<TcpStream>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.accept().map(|(stream, _)| stream))
    }
}
