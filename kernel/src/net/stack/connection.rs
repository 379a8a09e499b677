//! One TCP connection: a smoltcp socket in a set of its own, and what `std` adds to that.

use super::bare_ack::BareAck;
use super::host::Host;
use super::packet::{Flow, Packet};
use super::repairs;
use crate::io::{Error, ErrorKind, Result};
use crate::net::bell::Bell;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use smoltcp::iface::{SocketHandle, SocketSet, SocketStorage};
use smoltcp::socket::tcp::{RecvError, Socket, SocketBuffer, State};
use smoltcp::time::{Duration, Instant};
use smoltcp::wire::{TcpPacket, TcpSeqNumber};

/// For each direction.
pub const BUFFER_SIZE: usize = 32 << 10;

/// How long a peer may owe us an answer. The last is above smoltcp's slowest probing.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(20);
const ORPHAN_PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(150);
/// How long a reset may wait for a neighbour's address, or for room.
const RESET_PATIENCE: Duration = Duration::from_secs(3);
/// How long output is left unacknowledged when smoltcp has no timer for it.
const STALL: Duration = Duration::from_secs(1);

const REFUSED: Error = Error::new(ErrorKind::ConnectionRefused, "connection refused");
const RESET: Error = Error::new(ErrorKind::ConnectionReset, "connection reset by peer");
const SILENT: Error = Error::new(ErrorKind::TimedOut, "the peer did not answer");
const BROKEN_PIPE: Error = Error::new(ErrorKind::BrokenPipe, "broken pipe");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// A listener, until the handshake ends.
    Handshake,
    /// A listener, until `accept`.
    Backlog,
    Program,
    /// The stream is dropped, and the peer has yet to hear of it.
    Nobody,
}

pub struct Connection {
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    pub flow: Flow,
    pub owner: Owner,
    pub readable: Arc<Bell>,
    pub writable: Arc<Bell>,
    /// Whether frames still reach it. Afterwards it only keeps what is unread.
    pub is_live: bool,
    /// Its place among the timers.
    pub filed_at: Option<Instant>,
    give_up_at: Option<Instant>,
    revive_at: Option<Instant>,
    /// Set while a reset has yet to leave.
    reset_by: Option<Instant>,
    /// The number of the peer's first byte.
    first_expected: TcpSeqNumber,
    /// Once open, how far the data has got each way, as the peer would say it. FINs do not count.
    progress: Option<BareAck>,
    /// What calls report once it has been cut off.
    failure: Error,
    is_read_shut: bool,
    is_write_shut: bool,
    /// How many of the bytes that were queued at [`Self::note_debt`] are unacknowledged.
    bytes_owed: usize,
    /// Whether it had been closed or reset by then.
    owes_its_end: bool,
}

fn buffer() -> Result<SocketBuffer<'static>> {
    let mut bytes = Vec::new();
    let no_room = Error::new(ErrorKind::OutOfMemory, "no memory for a connection");
    bytes.try_reserve_exact(BUFFER_SIZE).or(Err(no_room))?;
    bytes.resize(BUFFER_SIZE, 0);
    Ok(SocketBuffer::new(bytes))
}

impl Connection {
    pub fn new(flow: Flow, owner: Owner) -> Result<Self> {
        let mut socket = Socket::new(buffer()?, buffer()?);
        socket.set_nagle_enabled(false);
        let mut sockets = SocketSet::new(vec![SocketStorage::EMPTY]);
        Ok(Self {
            handle: sockets.add(socket),
            sockets,
            flow,
            owner,
            readable: Bell::new(),
            writable: Bell::new(),
            is_live: true,
            filed_at: None,
            give_up_at: None,
            revive_at: None,
            reset_by: None,
            first_expected: TcpSeqNumber(0),
            progress: None,
            failure: REFUSED,
            is_read_shut: false,
            is_write_shut: false,
            bytes_owed: 0,
            owes_its_end: false,
        })
    }

    #[inline]
    pub fn socket(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.handle)
    }

    #[inline]
    pub fn state(&self) -> State {
        self.sockets.get::<Socket<'_>>(self.handle).state()
    }

    pub fn is_opening(&self) -> bool {
        matches!(self.state(), State::SynSent | State::SynReceived)
    }

    /// A handshake that is reset goes back to listening.
    pub fn has_ended(&self) -> bool {
        matches!(self.state(), State::Closed | State::TimeWait | State::Listen)
    }

    /// Whether the peer has yet to acknowledge something that the program sent.
    pub fn has_unacknowledged(&mut self) -> bool {
        let is_closing = matches!(self.state(), State::FinWait1 | State::Closing | State::LastAck);
        self.is_live && (is_closing || self.socket().send_queue() != 0)
    }

    /// Whether it has ended, and has nothing more to send.
    pub fn is_finished(&self) -> bool {
        self.has_ended() && self.reset_by.is_none()
    }

    /// Notes what the peer could miss if the machine stopped now.
    pub fn note_debt(&mut self) {
        self.bytes_owed = self.socket().send_queue();
        self.owes_its_end = self.is_write_shut || self.reset_by.is_some();
    }

    /// How much of that is left. A FIN or a reset counts as one byte.
    pub fn debt(&mut self) -> usize {
        let is_owing = self.reset_by.is_some() || self.has_unacknowledged();
        if is_owing { self.bytes_owed + usize::from(self.owes_its_end) } else { 0 }
    }

    pub fn receive(&mut self, host: &mut Host, packet: &Packet<'_>, segment: &TcpPacket<&[u8]>) {
        if self.progress.is_some_and(|it| repairs::are_opposite(it.sequence, segment.seq_number()))
        {
            return;
        }
        let before = self.state();
        let (queued, unread) = (self.socket().send_queue(), self.socket().recv_queue());
        let split = repairs::split_fin(packet, segment);
        host.deliver(split.as_ref().map_or(packet.bytes(), |it| &it.0), &mut self.sockets);
        if let Some(ack) = host.link.reply().and_then(|it| repairs::overlooked(packet, segment, it))
        {
            host.deliver(&ack.frame(), &mut self.sockets);
        }
        if let Some((_, fin)) = split {
            host.deliver(&fin.frame(), &mut self.sockets);
        }
        if matches!(before, State::Listen | State::SynSent) && self.state() != before {
            self.first_expected = segment.seq_number() + 1;
        }
        let has_opened = self.progress.is_none() && self.socket().may_send();
        if has_opened {
            self.failure = RESET;
            self.progress.insert(BareAck::within(packet, segment)).sequence = self.first_expected;
        }
        let acknowledged = queued.saturating_sub(self.socket().send_queue());
        let received = self.socket().recv_queue().saturating_sub(unread);
        self.bytes_owed = self.bytes_owed.saturating_sub(acknowledged);
        if let Some(progress) = &mut self.progress {
            progress.acknowledged += acknowledged;
            progress.sequence += received;
        }
        // Talk alone does not keep alive a connection that the program does not have.
        if has_opened || self.owner == Owner::Program || acknowledged != 0 {
            self.give_up_at = None;
        }
    }

    /// The peer's latest acknowledgement of data, as it would be if sent now.
    fn latest_ack(&self) -> Option<BareAck> {
        use State::{CloseWait, Closing, LastAck, TimeWait};
        let mut ack = self.progress?;
        ack.sequence +=
            usize::from(matches!(self.state(), CloseWait | Closing | LastAck | TimeWait));
        Some(ack)
    }

    /// Sends what is due, and returns when to do so again.
    pub fn drive(&mut self, host: &mut Host) -> Option<Instant> {
        if self.state() == State::TimeWait {
            // smoltcp may be delaying the last acknowledgement, and is not driven again.
            let mut last = self.latest_ack()?.reversed();
            last.sequence += 1;
            last.send(&mut host.link);
            return None;
        }
        // In LAST-ACK smoltcp is deaf to a window that opens, so it gets there with no data left.
        if self.is_write_shut
            && (self.state() != State::CloseWait || self.socket().send_queue() == 0)
        {
            self.socket().close();
        }
        self.give_up_at = self.patience().map(|it| self.give_up_at.unwrap_or(host.now + it));
        if self.give_up_at.is_some_and(|limit| limit <= host.now) {
            self.failure = SILENT;
            self.socket().abort();
        } else if self.owner == Owner::Nobody && self.socket().can_recv() {
            // The peer must not think that it was heard.
            self.socket().abort();
        }
        let mut due = self.send(host);
        if self.state() == State::Closed {
            let limit = self.reset_by.unwrap_or(host.now + RESET_PATIENCE);
            let is_owed = due.is_some() && self.progress.is_some() && host.now < limit;
            self.reset_by = is_owed.then_some(limit);
            return Some(due?.min(self.reset_by?));
        } else if due.is_none() && self.has_unacknowledged() {
            due = self.revive(host);
        }
        due.into_iter().chain(self.give_up_at).min()
    }

    fn send(&mut self, host: &mut Host) -> Option<Instant> {
        host.drive(&mut self.sockets, Some(*self.flow.peer.ip()))
    }

    /// Stands in for the timer that smoltcp drops when a retransmission sends nothing: the
    /// window has closed, or only a FIN is left.
    #[cold]
    fn revive(&mut self, host: &mut Host) -> Option<Instant> {
        let latest = self.latest_ack()?;
        if self.revive_at.take_if(|at| *at <= host.now).is_some() {
            if self.socket().send_queue() == 0 {
                let mut fin = latest.reversed();
                (fin.is_fin, fin.window) =
                    (true, (BUFFER_SIZE - self.socket().recv_queue()) as u16);
                fin.send(&mut host.link);
            } else {
                for ack in repairs::restart_timer(latest) {
                    host.deliver(&ack.frame(), &mut self.sockets);
                }
            }
        }
        self.send(host).or_else(|| Some(*self.revive_at.get_or_insert(host.now + STALL)))
    }

    fn patience(&mut self) -> Option<Duration> {
        if self.has_ended() {
            None
        } else if self.is_opening() {
            Some(HANDSHAKE_PATIENCE)
        } else if self.owner == Owner::Nobody {
            Some(ORPHAN_PATIENCE)
        } else {
            self.has_unacknowledged().then_some(PATIENCE)
        }
    }

    /// Wakes those who can go on. A writer waits for a fair amount of room.
    pub fn announce(&mut self, host: &mut Host) {
        if self.is_opening() {
            return;
        }
        let socket = self.sockets.get::<Socket<'_>>(self.handle);
        if socket.can_recv() || !socket.may_recv() || self.is_read_shut {
            host.ring(&self.readable);
        }
        if socket.send_queue() <= BUFFER_SIZE / 2 || !socket.may_send() || self.is_write_shut {
            host.ring(&self.writable);
        }
    }

    /// How the handshake went, once it is over.
    pub fn opened(&self) -> Option<Result<()>> {
        let outcome = || if self.failure == RESET { Ok(()) } else { Err(self.failure.clone()) };
        (!self.is_opening()).then(outcome)
    }

    /// Whether so much is unread that the peer may be waiting to hear of room. Below this,
    /// it has been offered at least half of the room that there is.
    pub fn is_cramped(&mut self) -> bool {
        self.socket().recv_queue() > BUFFER_SIZE / 4
    }

    /// `None` if there is nothing to read yet.
    pub fn read(&mut self, bytes: &mut [u8], is_peek: bool) -> Option<Result<usize>> {
        let socket = self.socket();
        let is_peek = is_peek && socket.can_recv();
        match if is_peek { socket.peek_slice(bytes) } else { socket.recv_slice(bytes) } {
            Ok(0) if !bytes.is_empty() && !self.is_read_shut => None,
            Ok(len) => Some(Ok(len)),
            Err(RecvError::Finished) => Some(Ok(0)),
            Err(RecvError::InvalidState) => Some(Err(self.failure.clone())),
        }
    }

    /// `None` if there is no room yet.
    pub fn write(&mut self, bytes: &[u8]) -> Option<Result<usize>> {
        if self.is_write_shut {
            return Some(Err(BROKEN_PIPE));
        }
        match self.socket().send_slice(bytes) {
            Ok(0) if !bytes.is_empty() => None,
            Ok(len) => Some(Ok(len)),
            Err(_) => {
                let peer_closed = self.socket().recv_slice(&mut []) == Err(RecvError::Finished);
                Some(Err(if peer_closed { BROKEN_PIPE } else { self.failure.clone() }))
            }
        }
    }

    pub fn shut_read(&mut self) {
        self.is_read_shut = true;
    }

    /// [`Self::drive`] does the closing.
    pub fn shut_write(&mut self) {
        self.is_write_shut = true;
    }
}
