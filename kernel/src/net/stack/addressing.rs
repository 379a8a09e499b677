//! Where this machine's address comes from: the environment, or else DHCP.

use super::host::{Host, is_unicast};
use crate::env;
use crate::io::{Error, ErrorKind, Result};
use crate::net::bell::Bell;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};
use smoltcp::iface::{SocketHandle, SocketSet};
use smoltcp::socket::dhcpv4::{self, Event};
use smoltcp::time::Duration;
use smoltcp::wire::Ipv4Cidr;

const DNS_PORT: u16 = 53;
/// Short, since the first requests are lost while a real link comes up.
const DHCP_RETRY: Duration = Duration::from_secs(1);

/// What the environment says.
pub struct Settings {
    subnet: Option<Ipv4Cidr>,
    gateway: Option<Ipv4Addr>,
    name_servers: Option<Vec<SocketAddrV4>>,
}

impl Settings {
    pub fn read() -> Result<Self> {
        fn variable<T>(
            name: &str,
            parse: fn(&str) -> Option<T>,
            help: &'static str,
        ) -> Result<Option<T>> {
            let text = env::var(name).filter(|text| !text.trim().is_empty());
            let bad = Error::new(ErrorKind::InvalidInput, help);
            text.map(|text| parse(text.trim()).ok_or(bad)).transpose()
        }
        fn address(text: &str) -> Option<Ipv4Addr> {
            text.parse().ok().filter(|&address| is_unicast(address))
        }
        fn subnet(text: &str) -> Option<Ipv4Cidr> {
            let (own, bits) = text.split_once('/')?;
            let own = address(own).filter(|own| !own.is_loopback())?;
            Some(Ipv4Cidr::new(own, bits.parse().ok().filter(|&bits| bits <= 32)?))
        }
        fn servers(text: &str) -> Option<Vec<SocketAddrV4>> {
            let with_port = |text| Some(SocketAddrV4::new(address(text)?, DNS_PORT));
            text.split(',').map(|it| it.trim().parse().ok().or(with_port(it.trim()))).collect()
        }

        Ok(Self {
            subnet: variable(
                "GOKERN_IP",
                subnet,
                "GOKERN_IP: expected an address such as 10.0.2.15/24",
            )?,
            gateway: variable(
                "GOKERN_GATEWAY",
                address,
                "GOKERN_GATEWAY: expected an address such as 10.0.2.2",
            )?,
            name_servers: variable(
                "GOKERN_DNS",
                servers,
                "GOKERN_DNS: expected a list such as 10.0.2.3,10.0.2.4:5353",
            )?,
        })
    }
}

pub struct Addressing {
    settings: Settings,
    dhcp: Option<(SocketSet<'static>, SocketHandle)>,
    leased_name_servers: Vec<SocketAddrV4>,
    /// Rings when there is an address.
    pub ready: Arc<Bell>,
}

impl Addressing {
    pub fn new(host: &mut Host, settings: Settings) -> Self {
        host.set_address(settings.subnet, settings.gateway);
        let dhcp = settings.subnet.is_none().then(|| {
            let (mut sockets, mut client) = (SocketSet::new(Vec::new()), dhcpv4::Socket::new());
            let mut retries = client.get_retry_config();
            (retries.discover_timeout, retries.initial_request_timeout) = (DHCP_RETRY, DHCP_RETRY);
            client.set_retry_config(retries);
            let handle = sockets.add(client);
            (sockets, handle)
        });
        let mut this = Self { settings, dhcp, leased_name_servers: Vec::new(), ready: Bell::new() };
        this.settle(host);
        this
    }

    pub fn name_servers(&self) -> &[SocketAddrV4] {
        self.settings.name_servers.as_ref().unwrap_or(&self.leased_name_servers)
    }

    /// Takes a frame for the DHCP client's port, unless there is no client.
    pub fn receive(&mut self, host: &mut Host, frame: &[u8]) -> bool {
        let Some((sockets, _)) = &mut self.dhcp else { return false };
        host.deliver(frame, sockets);
        self.settle(host);
        true
    }

    /// Sends what is due, and follows the lease.
    pub fn settle(&mut self, host: &mut Host) {
        let Some((sockets, handle)) = &mut self.dhcp else { return };
        if let Some(due) = host.drive(sockets, None) {
            host.remind_by(due);
        }
        match sockets.get_mut::<dhcpv4::Socket<'_>>(*handle).poll() {
            Some(Event::Configured(lease)) => {
                host.set_address(Some(lease.address), self.settings.gateway.or(lease.router));
                let servers = lease.dns_servers.iter().map(|&ip| SocketAddrV4::new(ip, DNS_PORT));
                self.leased_name_servers = servers.collect();
                host.ring(&self.ready);
            }
            Some(Event::Deconfigured) => host.set_address(None, None),
            None => {}
        }
    }
}
