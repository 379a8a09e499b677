//! `TcpStream`.

use super::addresses::{ToSocketAddrs, as_destination, try_each};
use super::bell::Bell;
use super::patience::Patience;
use super::service::Network;
use super::stack::{Connection, Key, Stack};
use crate::context::Context;
use crate::io::{Error, ErrorKind, Result};
use crate::sync::Mutex;
use crate::time::Duration;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::net::{SocketAddr, SocketAddrV4};

/// Which halves of a connection [`TcpStream::shutdown`] closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    /// Reads no longer wait: with nothing at hand, they return 0.
    Read,
    /// The peer sees the end of the stream, after what has been written.
    Write,
    /// Both.
    Both,
}

/// A TCP connection. Every method takes `&self`, so one goroutine can read while
/// another writes.
///
/// Dropping it and its clones closes the connection, and what was written still goes out.
/// If something is left unread, the peer gets a reset instead.
pub struct TcpStream(Arc<Shared>);

struct Shared {
    network: &'static Network,
    key: Key,
    local: SocketAddr,
    peer: SocketAddr,
    reading: Half,
    writing: Half,
}

struct Half {
    bell: Arc<Bell>,
    patience: Mutex<Patience>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.network.with(|stack| stack.tcp.release(&mut stack.host, self.key));
    }
}

impl TcpStream {
    /// Takes over the connection `key`, which is the program's.
    pub(super) fn new(network: &'static Network, stack: &mut Stack, key: Key) -> Self {
        let Connection { flow, readable, writable, .. } = stack.tcp.connection(key);
        let half = |bell: &Arc<Bell>| Half { bell: bell.clone(), patience: Mutex::default() };
        let (local, peer) = (flow.local.into(), flow.peer.into());
        Self(Arc::new(Shared {
            network,
            key,
            local,
            peer,
            reading: half(readable),
            writing: half(writable),
        }))
    }

    /// Connects to the first of `addresses` that accepts. Each has 20 s to answer.
    pub fn connect(addresses: impl ToSocketAddrs) -> Result<Self> {
        Self::connect_with(&Context::background(), addresses)
    }

    /// [`Self::connect`], which gives up after `timeout`.
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> Result<Self> {
        Patience::default().set_timeout(Some(timeout))?;
        let (context, cancel) = Context::background().with_timeout(timeout);
        let _cancel = cancel.cancel_on_drop();
        Self::connect_with(&context, address)
    }

    /// [`Self::connect`], which gives up when `context` ends. The stream outlives it.
    pub fn connect_with(context: &Context, addresses: impl ToSocketAddrs) -> Result<Self> {
        let patience = Patience::until_done(context);
        try_each(addresses, context, |peer| Self::open(as_destination(peer), &patience))
    }

    fn open(peer: SocketAddrV4, patience: &Patience) -> Result<Self> {
        let network = Network::ready(patience)?;
        let stream = network.with(|stack| {
            stack.tcp.connect(&mut stack.host, peer).map(|key| Self::new(network, stack, key))
        })?;
        let opened = |stack: &mut Stack| stack.tcp.connection(stream.0.key).opened();
        network.block(&stream.0.writing.bell, patience, opened).map(|()| stream)
    }

    fn receive(&self, buffer: &mut [u8], is_peek: bool) -> Result<usize> {
        let Shared { network, key, reading, .. } = &*self.0;
        let patience = reading.patience.lock().clone();
        network.block(&reading.bell, &patience, |stack| {
            let connection = stack.tcp.connection(*key);
            let was_cramped = connection.is_cramped();
            let result = connection.read(buffer, is_peek);
            if was_cramped {
                stack.tcp.settle(&mut stack.host, *key);
            }
            result
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut Connection) -> T) -> Result<T> {
        self.0.network.with(|stack| {
            let result = change(stack.tcp.connection(self.0.key));
            stack.tcp.settle(&mut stack.host, self.0.key);
            Ok(result)
        })
    }

    /// Waits for some bytes, and returns how many. Zero is the end of the stream.
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        self.receive(buffer, false)
    }

    /// [`Self::read`], leaving the bytes to be read again.
    pub fn peek(&self, buffer: &mut [u8]) -> Result<usize> {
        self.receive(buffer, true)
    }

    /// Fills `buffer`. It is an error if the stream ends first.
    pub fn read_exact(&self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            match self.read(buffer)? {
                0 => return Err(Error::new(ErrorKind::UnexpectedEof, "the stream ended early")),
                len => buffer = &mut buffer[len..],
            }
        }
        Ok(())
    }

    /// Appends the rest of the stream to `bytes`, and returns its length.
    pub fn read_to_end(&self, bytes: &mut Vec<u8>) -> Result<usize> {
        let (before, mut chunk) = (bytes.len(), [0; 2048]);
        while let len @ 1.. = self.read(&mut chunk)? {
            let no_room =
                Error::new(ErrorKind::OutOfMemory, "no memory for the rest of the stream");
            bytes.try_reserve(len).or(Err(no_room))?;
            bytes.extend_from_slice(&chunk[..len]);
        }
        Ok(bytes.len() - before)
    }

    /// Waits for room, sends some of `bytes`, and returns how many.
    pub fn write(&self, bytes: &[u8]) -> Result<usize> {
        let Shared { network, key, writing, .. } = &*self.0;
        let patience = writing.patience.lock().clone();
        network.block(&writing.bell, &patience, |stack| {
            let result = stack.tcp.connection(*key).write(bytes);
            result.inspect(|_| stack.tcp.settle(&mut stack.host, *key))
        })
    }

    /// Sends all of `bytes`.
    pub fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes)?..];
        }
        Ok(())
    }

    /// What `write!` calls. The text goes out in one piece.
    pub fn write_fmt(&self, text: fmt::Arguments<'_>) -> Result<()> {
        self.write_all(alloc::fmt::format(text).as_bytes())
    }

    /// Does nothing, as in `std`: what is written is on its way.
    pub fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Closes one half or both, for every clone, and wakes those who wait on them.
    pub fn shutdown(&self, how: Shutdown) -> Result<()> {
        self.change(|connection| {
            if how != Shutdown::Write {
                connection.shut_read();
            }
            if how != Shutdown::Read {
                connection.shut_write();
            }
        })
    }

    /// Another handle to the same connection, with the same settings.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self(self.0.clone()))
    }

    /// This end's address.
    pub fn local_addr(&self) -> Result<SocketAddr> {
        Ok(self.0.local)
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> Result<SocketAddr> {
        Ok(self.0.peer)
    }

    /// Makes each later read fail with `TimedOut` if it waits this long. Zero is an error.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        self.0.reading.patience.lock().set_timeout(timeout)
    }

    /// The same for writes.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        self.0.writing.patience.lock().set_timeout(timeout)
    }

    /// What [`Self::set_read_timeout`] set.
    pub fn read_timeout(&self) -> Result<Option<Duration>> {
        Ok(self.0.reading.patience.lock().timeout)
    }

    /// What [`Self::set_write_timeout`] set.
    pub fn write_timeout(&self) -> Result<Option<Duration>> {
        Ok(self.0.writing.patience.lock().timeout)
    }

    /// Makes later reads and writes fail once `context` ends, whether or not they wait:
    /// with `Cancelled`, or with `TimedOut` for its deadline. The connection stays open.
    pub fn set_context(&self, context: &Context) {
        self.0.reading.patience.lock().context = Some(context.clone());
        self.0.writing.patience.lock().context = Some(context.clone());
    }

    /// Makes later reads and writes fail with `WouldBlock` instead of waiting.
    pub fn set_nonblocking(&self, is_nonblocking: bool) -> Result<()> {
        self.0.reading.patience.lock().is_nonblocking = is_nonblocking;
        self.0.writing.patience.lock().is_nonblocking = is_nonblocking;
        Ok(())
    }

    /// Whether small writes go out at once. They do by default, as in Go.
    pub fn set_nodelay(&self, nodelay: bool) -> Result<()> {
        self.change(|connection| connection.socket().set_nagle_enabled(!nodelay))
    }

    /// What [`Self::set_nodelay`] set.
    pub fn nodelay(&self) -> Result<bool> {
        self.change(|connection| !connection.socket().nagle_enabled())
    }
}

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TcpStream")
            .field("addr", &self.0.local)
            .field("peer", &self.0.peer)
            .finish()
    }
}

macro_rules! embedded_io_for {
    ($($stream:ty),*) => {$(
        impl embedded_io::ErrorType for $stream {
            type Error = Error;
        }

        impl embedded_io::Read for $stream {
            fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
                TcpStream::read(self, buffer)
            }
        }

        impl embedded_io::Write for $stream {
            fn write(&mut self, bytes: &[u8]) -> Result<usize> {
                TcpStream::write(self, bytes)
            }

            fn flush(&mut self) -> Result<()> {
                TcpStream::flush(self)
            }
        }
    )*};
}
embedded_io_for!(TcpStream, &TcpStream);
