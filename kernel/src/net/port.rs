//! A bound port, which is what a listener, a UDP socket and a DNS look-up hold.

use super::bell::Bell;
use super::patience::Patience;
use super::service::Network;
use super::stack::Stack;
use crate::io::Result;
use crate::sync::Mutex;
use alloc::sync::Arc;
use core::net::SocketAddrV4;

#[derive(Clone, Copy)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// Dropping it frees the port.
pub struct Port {
    pub network: &'static Network,
    pub address: SocketAddrV4,
    pub patience: Mutex<Patience>,
    protocol: Protocol,
    /// Rings for a connection, or a datagram.
    bell: Arc<Bell>,
}

impl Port {
    /// Waits for the machine to have an address, with the `patience` that later calls have too.
    pub fn bind(protocol: Protocol, wanted: SocketAddrV4, patience: Patience) -> Result<Self> {
        let (network, bell) = (Network::ready(&patience)?, Bell::new());
        let address = network.with(|stack| match protocol {
            Protocol::Tcp => stack.tcp.listen(&stack.host, wanted, bell.clone()),
            Protocol::Udp => stack.udp.bind(&stack.host, wanted, bell.clone()),
        })?;
        Ok(Self { network, address, patience: patience.into(), protocol, bell })
    }

    /// [`Network::with`], and the port's number.
    pub fn with<T>(&self, work: impl FnOnce(&mut Stack, u16) -> T) -> T {
        self.network.with(|stack| work(stack, self.address.port()))
    }

    /// Waits until `take` finds something that has arrived.
    pub fn wait_for<T>(&self, mut take: impl FnMut(&mut Stack, u16) -> Option<T>) -> Result<T> {
        let patience = self.patience.lock().clone();
        self.network.block(&self.bell, &patience, |stack| take(stack, self.address.port()).map(Ok))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.with(|stack, port| match self.protocol {
            Protocol::Tcp => stack.tcp.stop_listening(&mut stack.host, port),
            Protocol::Udp => stack.udp.unbind(port),
        });
    }
}

/// What every public handle has, given that its one field is an `Arc<Port>`.
macro_rules! holds_port {
    ($handle:ident, $protocol:ident) => {
        impl $handle {
            /// Takes the first of `addresses` that can be had. Port 0 means any that is free.
            pub fn bind(addresses: impl super::ToSocketAddrs) -> Result<Self> {
                let bind =
                    |wanted| Port::bind(super::port::Protocol::$protocol, wanted, <_>::default());
                let port = super::addresses::try_each(addresses, &Context::background(), bind)?;
                Ok(Self(Arc::new(port)))
            }

            /// Where it is bound.
            pub fn local_addr(&self) -> Result<SocketAddr> {
                Ok(self.0.address.into())
            }

            /// Another handle to the same port, with the same settings.
            pub fn try_clone(&self) -> Result<Self> {
                Ok(Self(self.0.clone()))
            }

            /// Makes later calls that accept, send or receive fail once `context` ends.
            pub fn set_context(&self, context: &Context) {
                self.0.patience.lock().context = Some(context.clone());
            }

            /// Makes later calls fail with `WouldBlock` instead of waiting.
            pub fn set_nonblocking(&self, is_nonblocking: bool) -> Result<()> {
                self.0.patience.lock().is_nonblocking = is_nonblocking;
                Ok(())
            }
        }

        impl core::fmt::Debug for $handle {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_struct(stringify!($handle)).field("addr", &self.0.address).finish()
            }
        }
    };
}

pub(super) use holds_port;
