//! A peer that is played by hand, segment by segment.

use crate::mirror::{self, FAR, OWN, inject, listen, meddle, rest_of};
use crate::support::ms;
use gokern::net::{self, Shutdown, TcpStream, UdpSocket};
use gokern::prelude::*;

const FIN: u8 = 1;
const SYN: u8 = 2;
const RESET: u8 = 4;
const ACK: u8 = 16;
const OPEN: u16 = 0x8000;

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    (!((bytes.chunks(2).map(word).sum::<u32>() - 1) % 0xffff + 1) as u16).to_be_bytes()
}

fn inject_ip(source: [u8; 4], protocol: u8, payload: &[u8]) {
    let [high, low] = (20 + payload.len() as u16).to_be_bytes();
    let start = [0x45, 0, high, low, 0, 0, 0, 0, 64, protocol, 0, 0];
    let mut header = [&start[..], &source, &OWN.octets()].concat();
    let sum = checksum(&header);
    header[10..12].copy_from_slice(&sum);
    inject(&[&header, payload].concat());
}

fn word(frame: &[u8], place: usize) -> u32 {
    u32::from_be_bytes(frame[place..place + 4].try_into().unwrap())
}

/// Its own first byte has the number 1.
struct Peer {
    port: u16,
    /// The number of the stream's first byte.
    first: u32,
    heard: Receiver<Vec<u8>>,
}

impl Peer {
    fn connect() -> (Self, TcpStream) {
        let ((listener, port), (sender, heard)) = (listen(), chan(64));
        meddle(move |frame, _| _ = sender.try_send(frame));
        let mut peer = Self { port, first: 0, heard };
        peer.say(SYN, 0, 0, OPEN, b"");
        peer.first = word(&peer.heard.recv().unwrap(), 38).wrapping_add(1);
        peer.say(ACK, 1, 0, OPEN, b"");
        (peer, listener.accept().unwrap().0)
    }

    fn say(&self, flags: u8, sequence: u32, acknowledged: u32, window: u16, data: &[u8]) {
        let numbers = [sequence, self.first.wrapping_add(acknowledged)].map(u32::to_be_bytes);
        let (port, window) = (self.port.to_be_bytes(), window.to_be_bytes());
        let mut segment =
            [&[0, 9][..], &port, numbers.as_flattened(), &[0x50, flags], &window, &[0; 4], data]
                .concat();
        let len = (segment.len() as u16).to_be_bytes();
        let sum = checksum(&[&FAR.octets()[..], &OWN.octets(), &[0, 6], &len, &segment].concat());
        segment[16..18].copy_from_slice(&sum);
        inject_ip(FAR.octets(), 6, &segment);
    }

    /// The frames sent to it and not yet seen, after `millis` more.
    fn listen_for(&self, millis: u64) -> Vec<Vec<u8>> {
        sleep(ms(millis));
        core::iter::from_fn(|| self.heard.try_recv().ok()).collect()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // These are the places that the tests' streams reach.
        [1, 7, 33_002].into_iter().for_each(|sequence| self.say(RESET, sequence, 0, 0, b""));
    }
}

#[test]
fn a_sequence_number_half_way_round_is_ignored() {
    let (peer, stream) = Peer::connect();
    peer.say(ACK, 1 + (1 << 31), 0, OPEN, b"");
    peer.say(ACK | FIN, 1, 0, OPEN, b"alive");
    assert_eq!(rest_of(&stream), b"alive");
}

#[test]
fn slow_lost_data_is_sent_again_although_the_window_closed() {
    let (peer, stream) = Peer::connect();
    stream.write_all(b"hello").unwrap();
    peer.say(ACK, 1, 0, 0, b"");
    peer.listen_for(10);
    assert!(peer.listen_for(6000).iter().any(|frame| frame[54..].starts_with(b"h")));
}

#[test]
fn slow_a_window_that_opens_after_both_ends_have_closed_is_used() {
    let (peer, stream) = Peer::connect();
    peer.say(ACK | FIN, 1, 0, 0, b"");
    assert_eq!(rest_of(&stream), b"");
    stream.write_all(b"hello").and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    assert_eq!(mirror::kind(stream.write(b"late")), io::ErrorKind::BrokenPipe);
    drop(stream);
    // By now, the next probe is later than the patience with a dropped stream.
    peer.listen_for(40_000);
    peer.say(ACK, 2, 0, OPEN, b"");
    assert!(peer.listen_for(10).iter().any(|frame| frame.ends_with(b"hello")));
    peer.say(ACK, 2, 5, OPEN, b"");
    assert_eq!(peer.listen_for(10).pop().unwrap()[47], ACK | FIN);
    peer.say(ACK, 2, 6, OPEN, b"");
    sleep(ms(10));
    assert_eq!(net::connections(), 0);
}

#[test]
fn slow_a_lost_fin_is_sent_again_after_duplicate_acknowledgements() {
    let (peer, stream) = Peer::connect();
    stream.write_all(b"hello").and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    (0..4).for_each(|_| peer.say(ACK, 1, 5, OPEN, b""));
    peer.listen_for(10);
    let fin = peer.listen_for(3000).pop().unwrap();
    assert_eq!(
        (fin[47], word(&fin, 38), word(&fin, 42)),
        (ACK | FIN, peer.first.wrapping_add(5), 1)
    );
}

#[test]
fn slow_a_fast_retransmission_waits_for_room() {
    let ((peer, stream), socket) = (Peer::connect(), UdpSocket::bind("0.0.0.0:0").unwrap());
    stream.write_all(b"hello").unwrap();
    peer.listen_for(10);
    mirror::jam(true);
    (0..1024).for_each(|_| _ = socket.send_to(b"", (mirror::OWN_BROADCAST, 9)).unwrap());
    (0..4).for_each(|_| peer.say(ACK, 1, 0, OPEN, b""));
    sleep(ms(10));
    let (sender, resent) = chan(1);
    meddle(move |frame, _| _ = frame.ends_with(b"hello").then(|| sender.try_send(())));
    mirror::jam(false);
    sleep(ms(200));
    assert!(resent.try_recv().is_ok());
}

#[test]
fn slow_a_fin_beyond_the_window_does_not_end_the_stream() {
    let (peer, stream) = Peer::connect();
    (0..32).for_each(|n| peer.say(ACK, 1 + n * 1000, 0, OPEN, &[1; 1000]));
    let finish = || peer.say(ACK | FIN, 32_001, 0, OPEN, &[1; 1000]);
    finish();
    sleep(ms(50));
    stream.read_exact(&mut vec![0; 32_000]).unwrap();
    finish();
    assert_eq!(rest_of(&stream).len(), 1000);
}

#[test]
fn slow_fins_that_cross_are_acknowledged() {
    let (peer, stream) = Peer::connect();
    stream.shutdown(Shutdown::Write).unwrap();
    peer.say(ACK | FIN, 1, 0, OPEN, b"x");
    peer.say(ACK, 3, 1, OPEN, b"");
    assert_eq!(word(&peer.listen_for(100).pop().unwrap(), 42), 3);
}

#[test]
fn slow_a_reset_waits_for_the_neighbours_address() {
    let (peer, stream) = Peer::connect();
    peer.say(ACK, 1, 0, OPEN, b"unread");
    // smoltcp forgets a neighbour after a minute.
    peer.listen_for(61_000);
    drop(stream);
    assert!(peer.listen_for(100).iter().any(|frame| frame[47] & RESET != 0));
    assert_eq!(net::connections(), 0);
}

#[test]
fn a_packet_from_no_address_is_dropped() {
    mirror::reset();
    let socket = UdpSocket::bind("0.0.0.0:68").unwrap();
    for source in [[0; 4], FAR.octets()] {
        inject_ip(source, 17, &[0, 67, 0, 68, 0, 8, 0, 0]);
    }
    assert_eq!(socket.recv_from(&mut []), Ok((0, (FAR, 67).into())));
}
