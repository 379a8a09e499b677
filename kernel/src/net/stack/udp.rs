//! All UDP sockets.
//!
//! Each datagram leaves through a smoltcp socket of its own, since in a shared one a
//! neighbour that never answers would hold up all the rest for good.

use super::host::Host;
use super::packet::Packet;
use crate::io::{Error, ErrorKind, Result};
use crate::net::bell::Bell;
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};
use smoltcp::iface::{SocketSet, SocketStorage};
use smoltcp::socket::udp::{PacketBuffer, PacketMetadata, Socket};
use smoltcp::time::{Duration, Instant};
use smoltcp::wire::{UdpPacket, UdpRepr};

/// What fits in one frame.
const MAX_DATAGRAM: usize = 1472;
/// How many datagrams a socket keeps unread, and how many wait to be sent in all.
const QUEUE_LIMIT: usize = 256;
const SEND_PATIENCE: Duration = Duration::from_secs(3);

pub struct Inbox {
    address: SocketAddrV4,
    /// The only sender that is heard, if any.
    pub peer: Option<SocketAddrV4>,
    pub datagrams: VecDeque<(SocketAddrV4, Box<[u8]>)>,
    bell: Arc<Bell>,
}

impl Inbox {
    /// The address from which this socket sends to `peer`, if it can.
    pub fn source_for(&self, host: &Host, peer: SocketAddrV4) -> Result<Ipv4Addr> {
        let (usual, bound) = (host.source_for(peer)?, *self.address.ip());
        if bound.is_unspecified() {
            Ok(usual)
        } else if bound.is_loopback() && !host.is_own(*peer.ip()) {
            Err(Error::new(ErrorKind::InvalidInput, "127.0.0.1 can send only to this machine"))
        } else {
            host.bind(self.address, |_| true).and(Ok(bound))
        }
    }
}

#[derive(Default)]
pub struct Udp {
    inboxes: BTreeMap<u16, Inbox>,
    /// Each with its destination, and when it is given up.
    unsent: Vec<(SocketSet<'static>, Ipv4Addr, Instant)>,
    /// When the last of those that were unsent at [`Self::note_debt`] is given up.
    owed_until: Option<Instant>,
}

impl Udp {
    pub fn bind(
        &mut self,
        host: &Host,
        wanted: SocketAddrV4,
        bell: Arc<Bell>,
    ) -> Result<SocketAddrV4> {
        let address = host.bind(wanted, |port| !self.inboxes.contains_key(&port))?;
        let inbox = Inbox { address, peer: None, datagrams: VecDeque::new(), bell };
        self.inboxes.insert(address.port(), inbox);
        Ok(address)
    }

    pub fn unbind(&mut self, port: u16) {
        self.inboxes.remove(&port);
    }

    pub fn inbox(&mut self, port: u16) -> &mut Inbox {
        self.inboxes.get_mut(&port).expect("the socket is bound")
    }

    pub fn note_debt(&mut self) {
        self.owed_until = self.unsent.last().map(|&(.., give_up_at)| give_up_at);
    }

    pub fn debt(&self) -> usize {
        self.unsent.partition_point(|&(.., give_up_at)| Some(give_up_at) <= self.owed_until)
    }

    pub fn send(
        &mut self,
        host: &mut Host,
        port: u16,
        peer: SocketAddrV4,
        bytes: &[u8],
    ) -> Result<()> {
        if bytes.len() > MAX_DATAGRAM {
            return Err(Error::new(ErrorKind::InvalidInput, "a datagram holds 1472 bytes at most"));
        }
        let source = SocketAddrV4::new(self.inbox(port).source_for(host, peer)?, port);
        let nothing = PacketBuffer::new(Vec::new(), Vec::new());
        let room = PacketBuffer::new(vec![PacketMetadata::EMPTY], vec![0; bytes.len()]);
        let mut socket = Socket::new(nothing, room);
        socket.bind(source).expect("the port is not zero");
        socket.send_slice(bytes, peer).expect("the peer was checked, and there is room");
        let mut sockets = SocketSet::new(vec![SocketStorage::EMPTY]);
        sockets.add(socket);
        if let Some(due) = host.drive(&mut sockets, Some(*peer.ip()))
            && self.unsent.len() < QUEUE_LIMIT
        {
            self.unsent.push((sockets, *peer.ip(), host.now + SEND_PATIENCE));
            host.remind_by(due);
        }
        Ok(())
    }

    pub fn retry(&mut self, host: &mut Host) {
        self.unsent.retain_mut(|(sockets, peer, give_up_at)| {
            host.now < *give_up_at
                && host.drive(sockets, Some(*peer)).map(|due| host.remind_by(due)).is_some()
        });
    }

    pub fn receive(&mut self, host: &mut Host, packet: &Packet<'_>, datagram: &UdpPacket<&[u8]>) {
        let [source, destination] = packet.addresses();
        let Ok(header) =
            UdpRepr::parse(datagram, &source.into(), &destination.into(), &Default::default())
        else {
            return;
        };
        if !packet.ip.verify_checksum()
            || !(host.is_own(destination) || host.is_broadcast(destination))
        {
            return;
        }
        host.introduce(source, packet.frame.src_addr(), destination);
        let flow = packet.flow(header.src_port, header.dst_port);
        let inbox = self.inboxes.get_mut(&header.dst_port).filter(|inbox| {
            (inbox.address.ip().is_unspecified() || inbox.address == flow.local)
                && inbox.peer.is_none_or(|peer| peer == flow.peer)
        });
        match inbox {
            Some(inbox) if inbox.datagrams.len() < QUEUE_LIMIT => {
                inbox.datagrams.push_back((flow.peer, datagram.payload().into()));
                host.ring(&inbox.bell);
            }
            Some(_) => {}
            None => host.answer(packet.bytes()),
        }
    }
}
