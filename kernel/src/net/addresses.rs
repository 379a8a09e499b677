//! The ways to name an address.

use super::dns::lookup_host_with;
use crate::context::Context;
use crate::io::{Error, ErrorKind, Result};
use alloc::string::String;
use alloc::vec::{self, Vec};
use core::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};

/// Something that stands for socket addresses, as in `std`: `"10.0.2.2:80"`,
/// `("example.com", 80)`, a [`SocketAddr`] and so on.
pub trait ToSocketAddrs {
    /// The addresses. A look-up gives up when `context` ends.
    fn resolve(&self, context: &Context) -> Result<Vec<SocketAddr>>;

    /// The addresses.
    fn to_socket_addrs(&self) -> Result<vec::IntoIter<SocketAddr>> {
        self.resolve(&Context::background()).map(Vec::into_iter)
    }
}

macro_rules! already_addresses {
    ($($address:ty),*) => {$(
        impl ToSocketAddrs for $address {
            fn resolve(&self, _: &Context) -> Result<Vec<SocketAddr>> {
                Ok([(*self).into()].into())
            }
        }
    )*};
}
already_addresses!(SocketAddr, SocketAddrV4, (IpAddr, u16), (Ipv4Addr, u16));

impl ToSocketAddrs for [SocketAddr] {
    fn resolve(&self, _: &Context) -> Result<Vec<SocketAddr>> {
        Ok(self.to_vec())
    }
}

impl ToSocketAddrs for (&str, u16) {
    fn resolve(&self, context: &Context) -> Result<Vec<SocketAddr>> {
        let (host, port) = *self;
        Ok(lookup_host_with(context, host)?.into_iter().map(|ip| (ip, port).into()).collect())
    }
}

impl ToSocketAddrs for (String, u16) {
    fn resolve(&self, context: &Context) -> Result<Vec<SocketAddr>> {
        (&*self.0, self.1).resolve(context)
    }
}

impl ToSocketAddrs for str {
    fn resolve(&self, context: &Context) -> Result<Vec<SocketAddr>> {
        if let Ok(address) = self.parse::<SocketAddr>() {
            return address.resolve(context);
        }
        let parts = self.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let bad = Error::new(ErrorKind::InvalidInput, "expected HOST:PORT, such as 0.0.0.0:80");
        <(&str, u16)>::resolve(&parts.ok_or(bad)?, context)
    }
}

impl ToSocketAddrs for String {
    fn resolve(&self, context: &Context) -> Result<Vec<SocketAddr>> {
        self.as_str().resolve(context)
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {
    fn resolve(&self, context: &Context) -> Result<Vec<SocketAddr>> {
        T::resolve(self, context)
    }
}

/// As a destination, 0.0.0.0 is this machine, so a listener's `local_addr` reaches it.
pub fn as_destination(mut address: SocketAddrV4) -> SocketAddrV4 {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST);
    }
    address
}

/// Calls `attempt` with each address until it succeeds, or else returns the last error.
pub fn try_each<T>(
    addresses: impl ToSocketAddrs,
    context: &Context,
    mut attempt: impl FnMut(SocketAddrV4) -> Result<T>,
) -> Result<T> {
    let mut outcome = Err(Error::new(ErrorKind::InvalidInput, "no address was given"));
    for address in addresses.resolve(context)? {
        outcome = outcome.or_else(|_| match address {
            SocketAddr::V4(address) => attempt(address),
            SocketAddr::V6(_) => Err(Error::new(ErrorKind::Unsupported, "IPv6 is not supported")),
        });
    }
    outcome
}
