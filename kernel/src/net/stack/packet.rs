//! Just enough of a frame to tell whose it is.

use core::net::{Ipv4Addr, SocketAddrV4};
use smoltcp::wire::{EthernetFrame, IpProtocol, Ipv4Packet, TcpPacket};

/// The two ends of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub local: SocketAddrV4,
    pub peer: SocketAddrV4,
}

impl core::hash::Hash for Flow {
    fn hash<H: core::hash::Hasher>(&self, hasher: &mut H) {
        let bits = |end: SocketAddrV4| u64::from(end.ip().to_bits()) << 16 | u64::from(end.port());
        hasher.write_u128(u128::from(bits(self.local)) << 64 | u128::from(bits(self.peer)));
    }
}

/// An IPv4 packet that has arrived. Its lengths are checked, and its checksums are not.
pub struct Packet<'a> {
    pub frame: EthernetFrame<&'a [u8]>,
    pub ip: Ipv4Packet<&'a [u8]>,
}

impl<'a> Packet<'a> {
    /// `None` for a fragment too, since those are not reassembled.
    pub fn parse(frame: EthernetFrame<&'a [u8]>) -> Option<Self> {
        let ip = Ipv4Packet::new_checked(frame.payload()).ok()?;
        (ip.version() == 4 && !ip.more_frags() && ip.frag_offset() == 0)
            .then_some(Self { frame, ip })
    }

    pub fn bytes(&self) -> &[u8] {
        self.frame.as_ref()
    }

    pub fn protocol(&self) -> IpProtocol {
        self.ip.next_header()
    }

    pub fn addresses(&self) -> [Ipv4Addr; 2] {
        [self.ip.src_addr(), self.ip.dst_addr()]
    }

    /// Whether its checksum is right, and that of the `segment` in it.
    pub fn is_sound(&self, segment: &TcpPacket<&[u8]>) -> bool {
        let [source, destination] = self.addresses().map(Into::into);
        self.ip.verify_checksum() && segment.verify_checksum(&source, &destination)
    }

    pub fn flow(&self, source_port: u16, destination_port: u16) -> Flow {
        let local = SocketAddrV4::new(self.ip.dst_addr(), destination_port);
        Flow { local, peer: SocketAddrV4::new(self.ip.src_addr(), source_port) }
    }
}
