//! ARP frames that are made outside smoltcp, and the questions that have yet to be answered.

use alloc::collections::VecDeque;
use core::net::Ipv4Addr;
use smoltcp::time::{Duration, Instant};
use smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol,
    EthernetRepr,
};

const LEN: usize = 42;
/// A neighbour is asked for its address once in this time, and so many neighbours at most.
const INTERVAL: Duration = Duration::from_secs(1);
const LIMIT: usize = 256;

pub fn frame(
    operation: ArpOperation,
    from: (EthernetAddress, Ipv4Addr),
    to: (EthernetAddress, Ipv4Addr),
) -> [u8; LEN] {
    let mut frame = EthernetFrame::new_unchecked([0; LEN]);
    let ethertype = EthernetProtocol::Arp;
    EthernetRepr { src_addr: from.0, dst_addr: to.0, ethertype }.emit(&mut frame);
    let message = ArpRepr::EthernetIpv4 {
        operation,
        source_hardware_addr: from.0,
        source_protocol_addr: from.1,
        target_hardware_addr: to.0,
        target_protocol_addr: to.1,
    };
    message.emit(&mut ArpPacket::new_unchecked(frame.payload_mut()));
    frame.into_inner()
}

/// Neighbours that have yet to answer, and when each was asked, oldest first.
#[derive(Default)]
pub struct Questions(VecDeque<(Ipv4Addr, Instant)>);

impl Questions {
    /// Returns whether `neighbour` may be asked now. If so, it is taken to have been.
    pub fn ask(&mut self, neighbour: Ipv4Addr, now: Instant) -> bool {
        while self.0.pop_front_if(|it| it.1 + INTERVAL <= now).is_some() {}
        let may_ask = self.0.len() < LIMIT && self.0.iter().all(|it| it.0 != neighbour);
        self.0.extend(may_ask.then_some((neighbour, now)));
        may_ask
    }

    /// Notes that `neighbour` has given its address. Returns whether that was awaited.
    pub fn answer(&mut self, neighbour: &[u8]) -> bool {
        let place = self.0.iter().position(|it| it.0.octets() == neighbour);
        place.and_then(|place| self.0.remove(place)).is_some()
    }
}
