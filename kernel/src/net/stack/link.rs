//! The card as smoltcp sees it, with a queue in front of it and a loop back to ourselves.

use crate::net::cards::{Card, MAX_FRAME};
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::mem::take;
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::time::Instant;
use smoltcp::wire::{ArpPacket, EthernetAddress, EthernetFrame, EthernetProtocol};

/// With this many frames queued, sockets hold theirs back and replies are dropped.
const QUEUE_LIMIT: usize = 1024;
/// A turn's answers leave in about this many batches, so the first travel while the rest are made.
const BATCHES: usize = 4;

pub struct Link {
    card: Box<dyn Card>,
    pub address: EthernetAddress,
    /// Frames that the card had no room for.
    overflow: VecDeque<Box<[u8]>>,
    /// Frames from this machine to itself.
    looped: VecDeque<Box<[u8]>>,
    /// How many frames the card has been given since its last flush.
    unflushed: usize,
    /// How many of those can wait for more. It is zero between turns.
    can_wait: usize,
    /// How many of the frames that were here at [`Self::note_debt`] have yet to be flushed.
    owed: usize,
    outgoing: Box<[u8; MAX_FRAME]>,
    /// How much of `outgoing` was sent last, since the latest [`Self::offering`].
    sent_len: usize,
}

impl Link {
    pub fn new(card: Box<dyn Card>) -> Self {
        Self {
            address: EthernetAddress(card.address()),
            card,
            overflow: VecDeque::new(),
            looped: VecDeque::new(),
            unflushed: 0,
            can_wait: 0,
            owed: 0,
            outgoing: Box::new([0; _]),
            sent_len: 0,
        }
    }

    pub fn receive(&mut self, frame: &mut [u8; MAX_FRAME]) -> Option<usize> {
        self.card.receive(frame).map(|len| len.min(MAX_FRAME))
    }

    /// Does without interrupts, and sends the answers of `woken` goroutines in batches.
    /// The caller soon calls [`Self::end_turn`], and then [`Self::receive`].
    pub fn begin_turn(&mut self, woken: usize) {
        self.can_wait = woken / BATCHES;
        self.card.mute();
    }

    pub fn end_turn(&mut self) {
        self.can_wait = 0;
        self.flush();
    }

    pub fn take_looped(&mut self) -> Option<Box<[u8]>> {
        self.looped.pop_front()
    }

    pub fn has_looped(&self) -> bool {
        !self.looped.is_empty()
    }

    pub fn send_copy(&mut self, frame: &[u8]) {
        self.send(frame.len(), |bytes| bytes.copy_from_slice(frame));
    }

    /// Sends the frame of `len` bytes that `fill` writes.
    fn send<T>(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        let is_full = self.is_full();
        let result = fill(&mut self.outgoing[..len]);
        self.sent_len = len;
        let bytes = &self.outgoing[..len];
        let frame = EthernetFrame::new_unchecked(bytes);
        let mut is_for_us = frame.dst_addr() == self.address;
        if frame.ethertype() == EthernetProtocol::Arp {
            let arp = ArpPacket::new_unchecked(frame.payload());
            is_for_us |= arp.source_protocol_addr() == arp.target_protocol_addr();
        }
        if !is_for_us && self.overflow.is_empty() && self.card.transmit(bytes) {
            self.unflushed += 1;
        } else if !is_full {
            if is_for_us { &mut self.looped } else { &mut self.overflow }.push_back(bytes.into());
        }
        result
    }

    /// Ends a batch. Returns whether frames are left that the card had no room for.
    pub fn flush(&mut self) -> bool {
        while self.overflow.pop_front_if(|frame| self.card.transmit(frame)).is_some() {
            self.unflushed += 1;
        }
        let is_due = self.unflushed > self.can_wait || self.has_unsent();
        if is_due && self.unflushed != 0 {
            self.owed = self.owed.saturating_sub(take(&mut self.unflushed));
            self.card.flush();
        }
        self.has_unsent()
    }

    /// Notes the frames that the card may not send without more from us.
    pub fn note_debt(&mut self) {
        self.owed = self.overflow.len() + self.unflushed;
    }

    pub fn debt(&self) -> usize {
        self.owed
    }

    fn has_unsent(&self) -> bool {
        !self.overflow.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.overflow.len() + self.looped.len() >= QUEUE_LIMIT
    }

    /// A device from which smoltcp receives `frame`, if any, and nothing else.
    pub fn offering<'a>(&'a mut self, frame: Option<&'a [u8]>) -> Device<'a> {
        self.sent_len = 0;
        Device { link: self, frame }
    }

    /// What smoltcp sent in reply to the frame that it was last offered.
    pub fn reply(&self) -> Option<EthernetFrame<&[u8]>> {
        EthernetFrame::new_checked(&self.outgoing[..self.sent_len]).ok()
    }
}

pub struct Device<'a> {
    link: &'a mut Link,
    frame: Option<&'a [u8]>,
}

pub struct Arrival<'a>(&'a [u8]);
pub struct Departure<'a>(&'a mut Link);

impl phy::Device for Device<'_> {
    type RxToken<'a>
        = Arrival<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = Departure<'a>
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Arrival<'_>, Departure<'_>)> {
        Some((Arrival(self.frame.take()?), Departure(self.link)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Departure<'_>> {
        (!self.link.is_full()).then_some(Departure(self.link))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = MAX_FRAME;
        capabilities
    }
}

impl phy::RxToken for Arrival<'_> {
    fn consume<T, F: FnOnce(&[u8]) -> T>(self, read: F) -> T {
        read(self.0)
    }
}

impl phy::TxToken for Departure<'_> {
    fn consume<T, F: FnOnce(&mut [u8]) -> T>(self, len: usize, fill: F) -> T {
        self.0.send(len, fill)
    }
}
