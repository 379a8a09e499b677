//! The protocols, as one value that never waits.
//!
//! smoltcp walks all the sockets of a set for each frame and each poll. So here every
//! socket has a set to itself, a table says whose a frame is, and timers wait in order.
//! The cost of a frame does not depend on how many connections there are.

// Each imports only from those above it.
mod arp;
mod link;
mod packet;

mod bare_ack;
mod host;
mod repairs;

mod addressing;
mod connection;
mod time_wait;
mod udp;

mod tcp;

pub use addressing::Settings;
pub use connection::Connection;
pub use host::NO_ADDRESS;
pub use tcp::Key;

use super::cards::{Card, MAX_FRAME};
use crate::hw::Irq;
use crate::machine::clock::Nanos;
use addressing::Addressing;
use alloc::boxed::Box;
use host::{Host, is_unicast};
use link::Link;
use packet::Packet;
use smoltcp::time::Duration;
use smoltcp::wire::{
    ArpPacket, DHCP_CLIENT_PORT, EthernetFrame, EthernetProtocol, IpProtocol, UdpPacket,
};

/// How many frames are taken under one hold of the lock.
const BATCH: usize = 64;

pub struct Stack {
    pub host: Host,
    pub addressing: Addressing,
    pub tcp: tcp::Tcp,
    pub udp: udp::Udp,
}

impl Stack {
    pub fn new(card: Box<dyn Card>, irq: &Irq, settings: Settings) -> Self {
        let mut host = Host::new(Link::new(card), irq);
        let addressing = Addressing::new(&mut host, settings);
        Self { host, addressing, tcp: tcp::Tcp::new(), udp: udp::Udp::default() }
    }

    /// Starts a hold of the lock.
    pub fn begin(&mut self, now: Nanos) {
        self.host.now = host::instant(now);
    }

    /// Ends a hold of the lock. Returns whether [`Self::poll`] has frames of ours to take.
    pub fn end(&mut self) -> bool {
        if self.host.link.flush() {
            self.host.remind_by(self.host.now + Duration::from_micros(1));
        }
        self.host.link.has_looped()
    }

    /// Notes what the sockets would lose if the machine stopped now.
    pub fn note_debt(&mut self) {
        self.udp.note_debt();
        self.tcp.note_debt();
    }

    /// How much of that is left, in bytes and datagrams. What is sent later adds nothing.
    pub fn debt(&mut self) -> usize {
        self.udp.debt() + self.tcp.debt()
    }

    /// Takes a batch of frames, and sees to timers. Returns whether the card may have more.
    pub fn poll(&mut self, frame: &mut [u8; MAX_FRAME]) -> bool {
        for _ in 0..BATCH {
            let Some(looped) = self.host.link.take_looped() else { break };
            self.receive(&looped, true);
        }
        let has_more = (0..BATCH).all(|_| {
            self.host.link.receive(frame).map(|len| self.receive(&frame[..len], false)).is_some()
        });
        if self.host.take_reminder() {
            self.addressing.settle(&mut self.host);
            self.udp.retry(&mut self.host);
            self.tcp.run_timers(&mut self.host);
        }
        has_more
    }

    fn receive(&mut self, bytes: &[u8], is_looped: bool) {
        let Ok(frame) = EthernetFrame::new_checked(bytes) else { return };
        if frame.dst_addr() != self.host.link.address && !frame.dst_addr().is_broadcast() {
            return;
        }
        match frame.ethertype() {
            EthernetProtocol::Arp => self.receive_arp(&frame, is_looped),
            EthernetProtocol::Ipv4 => {
                // What listens on 127.0.0.1 is not for others to reach.
                if let Some(packet) = Packet::parse(frame)
                    && is_unicast(packet.ip.src_addr())
                    && (is_looped || !packet.addresses().iter().any(|it| it.is_loopback()))
                {
                    self.receive_ip(&packet);
                }
            }
            _ => {}
        }
    }

    fn receive_arp(&mut self, frame: &EthernetFrame<&[u8]>, is_looped: bool) {
        let Ok(arp) = ArpPacket::new_checked(frame.payload()) else { return };
        if !is_looped && arp.source_protocol_addr().starts_with(&[127]) {
            return;
        }
        self.host.answer(frame.as_ref());
        if self.host.questions.answer(arp.source_protocol_addr()) {
            self.udp.retry(&mut self.host);
            self.tcp.retry(&mut self.host);
        }
    }

    fn receive_ip(&mut self, packet: &Packet<'_>) {
        let host = &mut self.host;
        match packet.protocol() {
            IpProtocol::Tcp => self.tcp.receive(host, packet),
            IpProtocol::Udp => {
                let Ok(datagram) = UdpPacket::new_checked(packet.ip.payload()) else { return };
                let is_dhcp = datagram.dst_port() == DHCP_CLIENT_PORT;
                if !(is_dhcp && self.addressing.receive(host, packet.bytes())) {
                    self.udp.receive(host, packet, &datagram);
                }
            }
            _ => host.answer(packet.bytes()),
        }
    }
}
