//! Segments that are shown to smoltcp to steer it round its own mistakes.

use super::bare_ack::BareAck;
use super::packet::Packet;
use alloc::vec::Vec;
use smoltcp::wire::{EthernetFrame, EthernetProtocol, Ipv4Packet, TcpPacket, TcpSeqNumber};

/// More than a window and a segment.
const NEAR: i32 = 1 << 17;

/// How far `to` is ahead. smoltcp's own subtraction panics if it is not.
fn distance(from: TcpSeqNumber, to: TcpSeqNumber) -> i32 {
    to.0.wrapping_sub(from.0)
}

/// Whether two numbers are so far apart that smoltcp may take each to be before the other.
pub fn are_opposite(one: TcpSeqNumber, other: TcpSeqNumber) -> bool {
    !(NEAR - i32::MAX..i32::MAX - NEAR).contains(&distance(one, other))
}

/// The acknowledgement in `segment`, if smoltcp's `reply` shows that it was overlooked.
///
/// smoltcp ignores all of a segment that it has had before, and after a timeout its own
/// acknowledgements look like that. Two ends that time out together would never agree again.
#[cold]
pub fn overlooked(
    packet: &Packet<'_>,
    segment: &TcpPacket<&[u8]>,
    reply: EthernetFrame<&[u8]>,
) -> Option<BareAck> {
    let reply = Some(reply)
        .filter(|it| it.ethertype() == EthernetProtocol::Ipv4)
        .and_then(Packet::parse)?;
    let reply = TcpPacket::new_checked(reply.ip.payload()).ok()?;
    let is_recent = (1..NEAR).contains(&distance(segment.seq_number(), reply.ack_number()));
    let is_news = segment.ack() && !segment.syn() && segment.ack_number() > reply.seq_number();
    let mut ack = BareAck::within(packet, segment);
    ack.sequence = reply.ack_number();
    (reply.ack() && is_recent && is_news).then_some(ack)
}

/// The frame without its FIN, and the FIN alone, if `segment` has both that and data.
///
/// smoltcp cuts off data that overruns the window, and yet honours the FIN behind it.
pub fn split_fin(packet: &Packet<'_>, segment: &TcpPacket<&[u8]>) -> Option<(Vec<u8>, BareAck)> {
    let is_end = segment.fin() && segment.ack() && !segment.syn() && !segment.rst();
    if !is_end || segment.payload().is_empty() || !packet.is_sound(segment) {
        return None;
    }
    let [source, destination] = packet.addresses().map(Into::into);
    let mut frame = EthernetFrame::new_unchecked(packet.bytes().to_vec());
    let mut ip = Ipv4Packet::new_unchecked(frame.payload_mut());
    let mut data = TcpPacket::new_unchecked(ip.payload_mut());
    data.set_fin(false);
    data.fill_checksum(&source, &destination);
    let mut fin = BareAck::within(packet, segment);
    (fin.sequence, fin.is_fin) = (fin.sequence + segment.payload().len(), true);
    Some((frame.into_inner(), fin))
}

/// Repeats of the peer's `latest` acknowledgement that give smoltcp a timer again.
///
/// The window's closing starts probes and the count of duplicates, and three of those have
/// what is in flight sent again. The peer's answer to either brings the true window.
pub fn restart_timer(latest: BareAck) -> [BareAck; 5] {
    [1, 0, 0, 0, 0].map(|window| {
        let mut ack = latest;
        ack.window = window;
        ack
    })
}
