//! What all sockets share: the interface, its addresses, the time and the alarm.

use super::arp::{self, Questions};
use super::link::Link;
use crate::hw::{Irq, Reminder};
use crate::io::{Error, ErrorKind, Result};
use crate::machine::clock::{self, MICROSECOND, MILLISECOND, Nanos};
use crate::machine::entropy;
use crate::net::bell::Bell;
use alloc::sync::Arc;
use core::net::{Ipv4Addr, SocketAddrV4};
use smallvec::SmallVec;
use smoltcp::iface::{Config, Interface, PollResult, SocketSet};
use smoltcp::time::{Duration, Instant};
use smoltcp::wire::{ArpOperation, EthernetAddress, Ipv4Cidr};

pub const NO_ADDRESS: Error = Error::new(
    ErrorKind::NetworkDown,
    "no address: no DHCP server has answered, and GOKERN_IP is not set",
);

const FIRST_EPHEMERAL_PORT: u16 = 0x8000;

pub struct Host {
    pub interface: Interface,
    pub link: Link,
    /// When the lock was taken.
    pub now: Instant,
    /// To be rung once the lock is free, so that those who wake do not meet it.
    pub bells: SmallVec<Arc<Bell>, 2>,
    pub questions: Questions,
    subnet: Option<Ipv4Cidr>,
    gateway: Option<Ipv4Addr>,
    reminder: Reminder,
    reminder_at: Option<Instant>,
}

pub fn instant(time: Nanos) -> Instant {
    Instant::from_micros((time / MICROSECOND) as i64)
}

pub fn is_unicast(address: Ipv4Addr) -> bool {
    !(address.is_unspecified() || address.is_multicast() || address.is_broadcast())
}

impl Host {
    pub fn new(mut link: Link, irq: &Irq) -> Self {
        let mut config = Config::new(link.address.into());
        config.random_seed = entropy::word();
        let now = instant(clock::now());
        let interface = Interface::new(config, &mut link.offering(None), now);
        let (bells, reminder) = (SmallVec::new(), Reminder::new(irq));
        let (questions, subnet, gateway, reminder_at) = (Questions::default(), None, None, None);
        Self { interface, link, now, bells, questions, subnet, gateway, reminder, reminder_at }
    }

    pub fn set_address(&mut self, subnet: Option<Ipv4Cidr>, gateway: Option<Ipv4Addr>) {
        (self.subnet, self.gateway) = (subnet, gateway.filter(|&gateway| is_unicast(gateway)));
        // The first is the source for whatever lies beyond the gateway.
        let all = subnet.into_iter().chain([Ipv4Cidr::new(Ipv4Addr::LOCALHOST, 8)]);
        self.interface.update_ip_addrs(|addresses| *addresses = all.map(Into::into).collect());
        let routes = self.interface.routes_mut();
        routes.remove_default_ipv4_route();
        if let Some(gateway) = self.gateway {
            routes.add_default_ipv4_route(gateway).expect("the table is empty");
        }
    }

    pub fn address(&self) -> Option<Ipv4Addr> {
        self.subnet.map(|subnet| subnet.address())
    }

    pub fn is_own(&self, address: Ipv4Addr) -> bool {
        Some(address) == self.address() || address == Ipv4Addr::LOCALHOST
    }

    pub fn is_broadcast(&self, address: Ipv4Addr) -> bool {
        address.is_broadcast() || self.subnet.and_then(|it| it.broadcast()) == Some(address)
    }

    /// The address from which to send to `peer`, if there is a way there.
    pub fn source_for(&self, peer: SocketAddrV4) -> Result<Ipv4Addr> {
        let (ip, subnet) = (*peer.ip(), self.subnet.ok_or(NO_ADDRESS));
        if peer.port() == 0 || ip.is_unspecified() {
            return Err(Error::new(ErrorKind::InvalidInput, "the address or the port is zero"));
        } else if ip == Ipv4Addr::LOCALHOST {
            return Ok(ip);
        }
        let subnet = subnet?;
        let is_near = subnet.contains_addr(&ip) || ip.is_broadcast() || ip.is_multicast();
        let has_route = !ip.is_loopback() && (is_near || self.gateway.is_some());
        let no_route = Error::new(ErrorKind::NetworkUnreachable, "no route to that address");
        has_route.then_some(subnet.address()).ok_or(no_route)
    }

    /// The address that a socket gets if it asks for `wanted`, where port 0 means any.
    pub fn bind(
        &self,
        wanted: SocketAddrV4,
        is_free: impl Fn(u16) -> bool,
    ) -> Result<SocketAddrV4> {
        if !wanted.ip().is_unspecified() && !self.is_own(*wanted.ip()) {
            return Err(Error::new(
                ErrorKind::AddrNotAvailable,
                "the address is not this machine's",
            ));
        }
        let port = match wanted.port() {
            0 => {
                let start = entropy::word() as u16 | FIRST_EPHEMERAL_PORT;
                (start..=u16::MAX).chain(FIRST_EPHEMERAL_PORT..start).find(|&port| is_free(port))
            }
            port => is_free(port).then_some(port),
        };
        let port = port.ok_or(Error::new(ErrorKind::AddrInUse, "the port is in use"))?;
        Ok(SocketAddrV4::new(*wanted.ip(), port))
    }

    /// Shows `frame` to `sockets` alone. If none wants it, smoltcp answers for the host.
    pub fn deliver(&mut self, frame: &[u8], sockets: &mut SocketSet<'_>) {
        self.interface.poll_ingress_single(self.now, &mut self.link.offering(Some(frame)), sockets);
    }

    /// [`Self::deliver`] for a frame that no socket wants: ARP, a ping, or one to refuse.
    pub fn answer(&mut self, frame: &[u8]) {
        self.deliver(frame, &mut SocketSet::new(&mut [][..]));
    }

    /// Sends what `sockets` have to send to `peer`, and returns when they next need that.
    pub fn drive(
        &mut self,
        sockets: &mut SocketSet<'_>,
        mut peer: Option<Ipv4Addr>,
    ) -> Option<Instant> {
        let soon = self.now + Duration::from_millis(1);
        loop {
            let due = self.interface.poll_at(self.now, sockets)?;
            if due > self.now {
                return Some(due);
            } else if self.link.is_full() {
                // smoltcp would forget a fast retransmission that found no room.
                return Some(soon);
            }
            let mut device = self.link.offering(None);
            if self.interface.poll_egress(self.now, &mut device, sockets) == PollResult::None {
                // The neighbour is unknown, or a timer sent nothing.
                match peer.take() {
                    Some(own) if self.is_own(own) => self.introduce(own, self.link.address, own),
                    Some(peer) => self.ask_the_way(peer),
                    None => return Some(self.interface.poll_at(self.now, sockets)?.max(soon)),
                }
            }
        }
    }

    /// Asks for the address of the next hop to `peer`. smoltcp asks once a second for all
    /// neighbours together, so one that is silent would use up every turn.
    #[cold]
    fn ask_the_way(&mut self, peer: Ipv4Addr) {
        let Some(subnet) = self.subnet else { return };
        let Some(hop) = subnet.contains_addr(&peer).then_some(peer).or(self.gateway) else {
            return;
        };
        // If smoltcp has sent something, it had its turn and has just asked.
        if self.questions.ask(hop, self.now) && self.link.reply().is_none() {
            let (own, everyone) = (self.link.address, EthernetAddress::BROADCAST);
            let request =
                arp::frame(ArpOperation::Request, (own, subnet.address()), (everyone, hop));
            self.link.send_copy(&request);
        }
    }

    /// Tells smoltcp where a neighbour is that has just written to us. It would drop our
    /// first reply, and ask.
    pub fn introduce(&mut self, neighbour: Ipv4Addr, hardware: EthernetAddress, own: Ipv4Addr) {
        self.answer(&arp::frame(
            ArpOperation::Reply,
            (hardware, neighbour),
            (self.link.address, own),
        ));
    }

    pub fn ring(&mut self, bell: &Arc<Bell>) {
        if bell.has_sleepers() && !self.bells.last().is_some_and(|last| Arc::ptr_eq(last, bell)) {
            self.bells.push(bell.clone());
        }
    }

    /// Has the timers looked at by `due`, rounded up so that neighbours share a wake-up.
    pub fn remind_by(&mut self, due: Instant) {
        if self.reminder_at.is_none_or(|set| due < set) {
            let nanos = (due.total_micros() as Nanos * MICROSECOND).next_multiple_of(MILLISECOND);
            self.reminder.set(nanos);
            self.reminder_at = Some(due);
        }
    }

    /// Whether the time asked of [`Self::remind_by`] has come. If so, everyone must ask again.
    pub fn take_reminder(&mut self) -> bool {
        self.reminder_at.take_if(|due| *due <= self.now).is_some()
    }
}
