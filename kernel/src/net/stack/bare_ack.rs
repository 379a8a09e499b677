//! TCP acknowledgements that are made outside any socket.

use super::link::Link;
use super::packet::Packet;
use core::net::SocketAddrV4;
use smoltcp::wire::{
    ETHERNET_HEADER_LEN, EthernetAddress, EthernetFrame, EthernetProtocol, EthernetRepr,
    IPV4_HEADER_LEN, IpProtocol, Ipv4Packet, Ipv4Repr, TCP_HEADER_LEN, TcpPacket, TcpSeqNumber,
};

const LEN: usize = ETHERNET_HEADER_LEN + IPV4_HEADER_LEN + TCP_HEADER_LEN;

#[derive(Clone, Copy)]
pub struct BareAck {
    from: (EthernetAddress, SocketAddrV4),
    to: (EthernetAddress, SocketAddrV4),
    pub sequence: TcpSeqNumber,
    pub acknowledged: TcpSeqNumber,
    pub window: u16,
    pub is_fin: bool,
}

impl BareAck {
    /// The acknowledgement that `segment` carries.
    pub fn within(packet: &Packet<'_>, segment: &TcpPacket<&[u8]>) -> Self {
        let flow = packet.flow(segment.src_port(), segment.dst_port());
        Self {
            from: (packet.frame.src_addr(), flow.peer),
            to: (packet.frame.dst_addr(), flow.local),
            sequence: segment.seq_number(),
            acknowledged: segment.ack_number(),
            window: segment.window_len(),
            is_fin: false,
        }
    }

    /// The answer to `segment`, on a connection from which everything has been received.
    pub fn answering(packet: &Packet<'_>, segment: &TcpPacket<&[u8]>) -> Self {
        let ack = Self::within(packet, segment);
        Self { sequence: ack.sequence + segment.segment_len(), ..ack }.reversed()
    }

    /// What the other end would say if it agreed, and had no room.
    pub fn reversed(self) -> Self {
        let Self { from, to, sequence, acknowledged, .. } = self;
        Self {
            from: to,
            to: from,
            sequence: acknowledged,
            acknowledged: sequence,
            window: 0,
            ..self
        }
    }

    pub fn send(&self, link: &mut Link) {
        link.send_copy(&self.frame());
    }

    pub fn frame(&self) -> [u8; LEN] {
        let mut frame = EthernetFrame::new_unchecked([0; LEN]);
        let ethertype = EthernetProtocol::Ipv4;
        EthernetRepr { src_addr: self.from.0, dst_addr: self.to.0, ethertype }.emit(&mut frame);

        let (src_addr, dst_addr) = (*self.from.1.ip(), *self.to.1.ip());
        let (next_header, payload_len) = (IpProtocol::Tcp, TCP_HEADER_LEN);
        let mut packet = Ipv4Packet::new_unchecked(frame.payload_mut());
        Ipv4Repr { src_addr, dst_addr, next_header, payload_len, hop_limit: 64 }
            .emit(&mut packet, &Default::default());

        let mut segment = TcpPacket::new_unchecked(packet.payload_mut());
        segment.set_src_port(self.from.1.port());
        segment.set_dst_port(self.to.1.port());
        segment.set_seq_number(self.sequence);
        segment.set_ack_number(self.acknowledged);
        segment.set_header_len(TCP_HEADER_LEN as u8);
        segment.set_ack(true);
        segment.set_fin(self.is_fin);
        segment.set_window_len(self.window);
        segment.fill_checksum(&src_addr.into(), &dst_addr.into());
        frame.into_inner()
    }
}
