//! All TCP connections and listeners: whose a segment is, and whose timer is next.
//!
//! Invariant: after any change a connection is settled, so that it has sent what it can,
//! its sleepers are told, and it is filed no later than it next needs attention.

use super::bare_ack::BareAck;
use super::connection::{BUFFER_SIZE, Connection, Owner};
use super::host::{Host, is_unicast};
use super::packet::{Flow, Packet};
use super::time_wait::TimeWait;
use crate::collections::HashMap;
use crate::io::{Error, ErrorKind, Result};
use crate::memory;
use crate::net::bell::Bell;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddrV4;
use slab::Slab;
use smoltcp::socket::tcp::State;
use smoltcp::time::Instant;
use smoltcp::wire::TcpPacket;

const DEFAULT_BACKLOG: usize = 4096;
/// How many timers are seen to under one hold of the lock.
const BATCH: usize = 64;

/// Names a connection for as long as it has an owner.
pub type Key = usize;

pub struct Listener {
    address: SocketAddrV4,
    pub backlog: usize,
    handshakes: usize,
    ready: VecDeque<Key>,
    bell: Arc<Bell>,
}

pub struct Tcp {
    connections: Slab<Connection>,
    pub limit: usize,
    /// The live connections.
    flows: HashMap<Flow, Key>,
    listeners: BTreeMap<u16, Listener>,
    timers: BTreeSet<(Instant, Key)>,
    time_wait: TimeWait,
}

impl Tcp {
    pub fn new() -> Self {
        Self {
            connections: Slab::new(),
            // Their buffers take half of memory at most.
            limit: memory::bytes_total() / (4 * BUFFER_SIZE),
            flows: HashMap::new(),
            listeners: BTreeMap::new(),
            timers: BTreeSet::new(),
            time_wait: TimeWait::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.connections.len()
    }

    pub fn note_debt(&mut self) {
        self.connections.iter_mut().for_each(|(_, connection)| connection.note_debt());
    }

    pub fn debt(&mut self) -> usize {
        self.connections.iter_mut().map(|(_, connection)| connection.debt()).sum()
    }

    /// For a change that leaves nothing to send. Any other is followed by [`Self::settle`].
    pub fn connection(&mut self, key: Key) -> &mut Connection {
        &mut self.connections[key]
    }

    pub fn listener(&mut self, port: u16) -> &mut Listener {
        self.listeners.get_mut(&port).expect("a listener outlives its handshakes")
    }

    pub fn listen(
        &mut self,
        host: &Host,
        wanted: SocketAddrV4,
        bell: Arc<Bell>,
    ) -> Result<SocketAddrV4> {
        let address = host.bind(wanted, |port| !self.listeners.contains_key(&port))?;
        let (backlog, ready) = (DEFAULT_BACKLOG, VecDeque::new());
        let listener = Listener { address, backlog, handshakes: 0, ready, bell };
        self.listeners.insert(address.port(), listener);
        Ok(address)
    }

    pub fn accept(&mut self, port: u16) -> Option<Key> {
        let key = self.listener(port).ready.pop_front()?;
        self.connections[key].owner = Owner::Program;
        Some(key)
    }

    /// Resets the connections that were not accepted.
    pub fn stop_listening(&mut self, host: &mut Host, port: u16) {
        let listener = self.listeners.remove(&port).expect("it is removed once");
        let all = self.connections.iter().filter(|_| listener.handshakes != 0);
        let opening =
            all.filter(|(_, it)| it.owner == Owner::Handshake && it.flow.local.port() == port);
        for key in Vec::from_iter(opening.map(|(key, _)| key).chain(listener.ready)) {
            self.connections[key].socket().abort();
            self.release(host, key);
        }
    }

    pub fn connect(&mut self, host: &mut Host, peer: SocketAddrV4) -> Result<Key> {
        let source = host.source_for(peer)?;
        if !is_unicast(*peer.ip()) || host.is_broadcast(*peer.ip()) {
            return Err(Error::new(ErrorKind::InvalidInput, "TCP cannot connect to a group"));
        }
        let local = host.bind(SocketAddrV4::new(source, 0), |port| {
            let flow = Flow { local: SocketAddrV4::new(source, port), peer };
            let is_used = self.flows.contains_key(&flow) || self.time_wait.holds(&flow, host.now);
            !is_used && flow.local != peer && !self.listeners.contains_key(&port)
        })?;
        let key = self.add(Flow { local, peer }, Owner::Program)?;
        let socket = self.connections[key].socket();
        socket.connect(host.interface.context(), peer, local).expect("both ends were checked");
        self.settle(host, key);
        Ok(key)
    }

    /// Closes a connection whose owner has gone, and frees it once the peer knows.
    pub fn release(&mut self, host: &mut Host, key: Key) {
        self.connections[key].owner = Owner::Nobody;
        self.connections[key].shut_write();
        self.settle(host, key);
    }

    fn add(&mut self, flow: Flow, owner: Owner) -> Result<Key> {
        if self.connections.len() >= self.limit {
            return Err(Error::new(ErrorKind::QuotaExceeded, "the connection limit is reached"));
        }
        let key = self.connections.insert(Connection::new(flow, owner)?);
        self.flows.insert(flow, key);
        Ok(key)
    }

    pub fn receive(&mut self, host: &mut Host, packet: &Packet<'_>) {
        let Ok(segment) = TcpPacket::new_checked(packet.ip.payload()) else { return };
        let flow = packet.flow(segment.src_port(), segment.dst_port());
        let known = self.flows.get(&flow).copied();
        let Some(key) = known.or_else(|| self.receive_stray(host, packet, &segment, flow)) else {
            return;
        };
        self.connections[key].receive(host, packet, &segment);
        self.settle(host, key);
    }

    /// Deals with a segment of no live connection. Returns the connection that it starts.
    #[cold]
    fn receive_stray(
        &mut self,
        host: &mut Host,
        packet: &Packet<'_>,
        segment: &TcpPacket<&[u8]>,
        flow: Flow,
    ) -> Option<Key> {
        let [source, destination] = packet.addresses();
        if !packet.is_sound(segment) || !host.is_own(destination) {
            return None;
        }
        let is_request = segment.syn() && !segment.ack();
        if !is_request && self.time_wait.holds(&flow, host.now) {
            if segment.segment_len() != 0 && !segment.rst() {
                BareAck::answering(packet, segment).send(&mut host.link);
            }
            return None;
        }
        host.introduce(source, packet.frame.src_addr(), destination);
        let listener = self.listeners.get(&flow.local.port()).filter(|listener| {
            is_request && (listener.address.ip().is_unspecified() || listener.address == flow.local)
        });
        if listener.is_some_and(|it| it.handshakes + it.ready.len() >= it.backlog) {
            // The client will ask again, by when there may be room.
            return None;
        }
        if listener.is_some()
            && let Ok(key) = self.add(flow, Owner::Handshake)
        {
            self.connections[key].socket().listen(flow.local).expect("the port is not zero");
            self.listener(flow.local.port()).handshakes += 1;
            return Some(key);
        }
        host.answer(packet.bytes());
        None
    }

    pub fn settle(&mut self, host: &mut Host, key: Key) {
        let connection = &mut self.connections[key];
        let due = if connection.is_live { connection.drive(host) } else { None };
        connection.announce(host);
        if connection.owner == Owner::Handshake && !connection.is_opening() {
            self.end_handshake(host, key);
        }
        let connection = &mut self.connections[key];
        if connection.is_finished() {
            self.retire(host, key);
        } else if let Some(due) = due
            && connection.filed_at.is_none_or(|filed_at| due < filed_at)
        {
            // A timer that has only moved later stays where it is, and costs one idle look.
            if let Some(filed_at) = connection.filed_at.replace(due) {
                self.timers.remove(&(filed_at, key));
            }
            self.timers.insert((due, key));
            host.remind_by(due);
        }
    }

    fn end_handshake(&mut self, host: &mut Host, key: Key) {
        let connection = &mut self.connections[key];
        let has_failed = connection.has_ended();
        connection.owner = if has_failed { Owner::Nobody } else { Owner::Backlog };
        let port = connection.flow.local.port();
        let listener = self.listener(port);
        listener.handshakes -= 1;
        if !has_failed {
            listener.ready.push_back(key);
            host.ring(&listener.bell);
        }
    }

    fn retire(&mut self, host: &Host, key: Key) {
        let connection = &mut self.connections[key];
        if core::mem::take(&mut connection.is_live) {
            self.flows.remove(&connection.flow);
            if let Some(filed_at) = connection.filed_at.take() {
                self.timers.remove(&(filed_at, key));
            }
            if connection.state() == State::TimeWait {
                self.time_wait.remember(connection.flow, host.now);
            }
        }
        if connection.owner == Owner::Nobody {
            self.connections.remove(key);
        }
    }

    pub fn run_timers(&mut self, host: &mut Host) {
        for _ in 0..BATCH {
            let Some(&(due, key)) = self.timers.first().filter(|it| it.0 <= host.now) else {
                break;
            };
            self.timers.remove(&(due, key));
            self.connections[key].filed_at = None;
            self.settle(host, key);
        }
        if let Some(&(due, _)) = self.timers.first() {
            host.remind_by(due);
        }
    }

    /// Has every connection with something pending try again now.
    pub fn retry(&mut self, host: &mut Host) {
        for key in Vec::from_iter(self.timers.iter().map(|&(_, key)| key)) {
            self.settle(host, key);
        }
    }
}
