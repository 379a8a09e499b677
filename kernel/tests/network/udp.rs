//! Datagrams.

use crate::mirror::{ABSENT, FAR, OWN, kind, noise, reset};
use crate::support::ms;
use gokern::io::ErrorKind::*;
use gokern::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use gokern::prelude::*;

fn bind(port: u16) -> UdpSocket {
    reset();
    UdpSocket::bind(("0.0.0.0", port)).unwrap()
}

#[test]
fn datagrams_keep_their_bounds_and_name_their_sender() {
    let (sender, receiver, longest) = (bind(1000), bind(2000), noise(1, 1472));
    assert_eq!(kind(UdpSocket::bind("0.0.0.0:2000")), AddrInUse);
    assert_eq!(kind(sender.send_to(&[0; 1473], (FAR, 2000))), InvalidInput);
    for datagram in [&longest[..], b"", b"cut short", b"last"] {
        assert_eq!(sender.send_to(datagram, (FAR, 2000)), Ok(datagram.len()));
    }
    let mut buffer = [0; 2000];
    assert_eq!(receiver.recv_from(&mut buffer), Ok((1472, (FAR, 1000).into())));
    assert_eq!(buffer[..1472], longest);
    assert_eq!((receiver.recv(&mut buffer), receiver.recv(&mut buffer[..3])), (Ok(0), Ok(3)));
    assert_eq!(
        (receiver.peek_from(&mut buffer).unwrap().0, receiver.recv(&mut buffer)),
        (4, Ok(4))
    );
    receiver.set_read_timeout(Some(ms(5))).unwrap();
    assert_eq!(kind(receiver.recv(&mut buffer)), TimedOut);
}

#[test]
fn a_connected_socket_hears_only_its_peer() {
    let (socket, peer, stranger) = (bind(1000), bind(2000), bind(3000));
    assert_eq!(kind(socket.send(b"x")), NotConnected);
    socket.connect((FAR, 2000)).unwrap();
    stranger.send_to(b"stranger", (FAR, 1000)).unwrap();
    peer.send_to(b"peer", (FAR, 1000)).unwrap();
    assert_eq!(socket.recv(&mut [0; 9]), Ok(4));
    socket.send(b"reply").unwrap();
    assert_eq!(peer.recv(&mut [0; 9]), Ok(5));
}

#[test]
fn slow_an_absent_neighbour_holds_up_no_other_datagram() {
    let socket = bind(1000);
    let round_trip =
        || socket.send_to(b"x", (FAR, 1000)).and_then(|_| socket.recv(&mut [0])).unwrap();
    round_trip();
    let start = Instant::now();
    socket.send_to(b"lost", (ABSENT, 1000)).unwrap();
    round_trip();
    assert!(start.elapsed() < ms(1));
}

#[test]
fn slow_an_absent_neighbour_keeps_no_other_from_being_found() {
    let socket = bind(1000);
    // smoltcp forgets a neighbour after a minute.
    sleep(ms(61_000));
    socket.set_read_timeout(Some(ms(10))).unwrap();
    socket.send_to(b"lost", (ABSENT, 1000)).unwrap();
    for address in [Ipv4Addr::LOCALHOST, OWN, FAR] {
        socket.send_to(b"x", (address, 1000)).unwrap();
        assert_eq!(socket.recv_from(&mut [0]), Ok((1, (address, 1000).into())));
    }
}

#[test]
fn a_socket_sends_from_the_address_that_it_is_bound_to() {
    reset();
    let [own, local] = [(OWN, 7), (Ipv4Addr::LOCALHOST, 8)].map(|it| UdpSocket::bind(it).unwrap());
    for (from, to) in [(&own, &local), (&local, &own)] {
        from.send_to(b"x", to.local_addr().unwrap()).unwrap();
        assert_eq!(to.recv_from(&mut [0]), Ok((1, from.local_addr().unwrap())));
    }
    assert_eq!(kind(local.send_to(b"x", (FAR, 7))), InvalidInput);
}

#[test]
fn another_network_is_reached_only_through_a_gateway() {
    let (socket, beyond) = (bind(1000), (Ipv4Addr::new(10, 8, 0, 1), 1000));
    let sent = socket.send_to(b"x", beyond);
    if env::var("GOKERN_GATEWAY").is_some() {
        assert_eq!((sent, socket.recv_from(&mut [0])), (Ok(1), Ok((1, beyond.into()))));
    } else {
        assert_eq!(kind(sent), NetworkUnreachable);
    }
}

#[test]
fn the_unspecified_address_reaches_this_machine() {
    let (socket, listener) = (bind(1000), TcpListener::bind("0.0.0.0:80").unwrap());
    socket.connect(socket.local_addr().unwrap()).unwrap();
    assert_eq!(socket.send(b"x").and_then(|_| socket.recv(&mut [0])), Ok(1));
    let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    assert_eq!(stream.peer_addr(), Ok((Ipv4Addr::LOCALHOST, 80).into()));
}

#[test]
fn slow_an_unread_socket_keeps_only_its_limit() {
    let socket = bind(1000);
    socket.send_to(b"x", (FAR, 1000)).and_then(|_| socket.recv(&mut [0])).unwrap();
    (0..400).for_each(|_| _ = socket.send_to(b"x", (FAR, 1000)).unwrap());
    sleep(ms(100));
    socket.set_nonblocking(true).unwrap();
    assert_eq!((0..).take_while(|_| socket.recv(&mut [0]).is_ok()).count(), 256);
}
