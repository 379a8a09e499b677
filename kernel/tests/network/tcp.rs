//! Streams and listeners behave as `std::net`'s do.

use crate::mirror::{self, FAR, OWN, kind, listen, noise, pair, rest_of};
use crate::support::{assert_no_leak, in_parallel, ms, wait_until};
use gokern::io::ErrorKind::*;
use gokern::net::embedded_io::{Read, Write};
use gokern::net::{self, Ipv4Addr, Shutdown, TcpListener, TcpStream};
use gokern::prelude::*;

#[test]
fn one_goroutine_reads_while_another_writes() {
    let ((client, server), sent) = (pair(), noise(1, 1 << 20));
    scope(|s| {
        s.go(move || {
            let mut buffer = [0; 3000];
            while let len @ 1.. = server.read(&mut buffer).unwrap() {
                server.write_all(&buffer[..len]).unwrap();
            }
        });
        s.go(|| client.write_all(&sent).and_then(|()| client.shutdown(Shutdown::Write)).unwrap());
        assert!(rest_of(&client) == sent);
    });
}

#[test]
fn a_half_closed_stream_still_carries_the_other_way() {
    let (client, server) = pair();
    write!(&client, "{}", 42).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(kind(client.write(b"late")), BrokenPipe);
    let mut digit = [0];
    assert_eq!((server.peek(&mut digit), digit), (Ok(1), *b"4"));
    assert_eq!(rest_of(&server), b"42");
    assert_eq!(kind(server.read_exact(&mut digit)), UnexpectedEof);
    Write::write_all(&mut &server, b"reply").unwrap();
    drop(server);
    let mut reply = [0; 5];
    Read::read_exact(&mut &client, &mut reply).unwrap();
    assert_eq!((&reply, client.read(&mut digit)), (b"reply", Ok(0)));
}

#[test]
fn slow_unread_bytes_outlive_the_connection() {
    let (client, server) = pair();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(rest_of(&server), b"");
    server.write_all(b"kept").unwrap();
    drop(server);
    sleep(Duration::from_secs(300));
    assert_eq!(rest_of(&client), b"kept");
}

#[test]
fn what_was_written_before_a_drop_arrives() {
    let ((client, server), sent) = (pair(), noise(2, 60_000));
    client.write_all(&sent).unwrap();
    drop(client);
    assert!(rest_of(&server) == sent);
}

#[test]
fn dropping_a_stream_with_bytes_unread_resets_it() {
    let (client, server) = pair();
    client.write_all(b"unread").unwrap();
    server.peek(&mut [0]).unwrap();
    drop(server);
    assert_eq!(kind(client.read(&mut [0])), ConnectionReset);
    assert_eq!(kind(client.write(b"x")), ConnectionReset);
}

#[test]
fn writing_to_a_closed_peer_breaks_the_pipe() {
    let (client, server) = pair();
    drop(server);
    assert_eq!(rest_of(&client), b"");
    wait_until(|| client.write(b"x").is_err());
    assert_eq!(kind(client.write(b"x")), BrokenPipe);
}

#[test]
fn bad_addresses_are_named() {
    let (listener, port) = listen();
    assert_eq!(net::address(), Ok(OWN));
    assert_eq!(kind(TcpListener::bind((OWN, port))), AddrInUse);
    assert_eq!(kind(TcpListener::bind((FAR, 80))), AddrNotAvailable);
    assert_eq!(kind(TcpListener::bind("[::]:80")), Unsupported);
    for nonsense in ["80", "10.9.0.2:http", "10.9.0.2:0", "0.0.0.0:0", "10.9.0.255:80", "a..b:80"] {
        assert_eq!(kind(TcpStream::connect(nonsense)), InvalidInput, "{nonsense}");
    }
    assert_eq!(kind(TcpStream::connect("10.8.0.1:80")), NetworkUnreachable);
    drop(listener);
    assert_eq!(kind(TcpStream::connect((FAR, port))), ConnectionRefused);
    TcpListener::bind((OWN, port)).unwrap();
}

#[test]
fn a_loopback_listener_hears_only_this_machine() {
    mirror::reset();
    let listener = TcpListener::bind("localhost:80").unwrap();
    assert_eq!(kind(TcpStream::connect((FAR, 80))), ConnectionRefused);
    let client = TcpStream::connect("127.0.0.1:80").unwrap();
    let (_server, peer) = listener.accept().unwrap();
    assert_eq!((peer, peer.ip()), (client.local_addr().unwrap(), Ipv4Addr::LOCALHOST.into()));
}

#[test]
fn connections_wait_in_the_backlog_in_order() {
    let (listener, port) = listen();
    listener.set_backlog(50);
    let clients = Vec::from_iter((0..50).map(|_| TcpStream::connect((FAR, port)).unwrap()));
    (0..).zip(&clients).for_each(|(number, client)| client.write_all(&[number]).unwrap());
    let extra = go(move || TcpStream::connect((FAR, port)));
    sleep(ms(50));
    assert!(!extra.is_finished());
    for (number, server) in (0..49).zip(listener.incoming()) {
        let mut byte = [0];
        assert_eq!((server.unwrap().read(&mut byte), byte), (Ok(1), [number]));
    }
    let extra = extra.join().unwrap();
    drop(listener);
    assert_eq!(kind(clients[49].read(&mut [0])), ConnectionReset);
    assert_eq!(kind(extra.read(&mut [0])), ConnectionReset);
}

#[test]
fn many_goroutines_accept_from_one_listener() {
    let (listener, port) = listen();
    let ports = in_parallel(40, |number| match number % 2 {
        0 => listener.accept().unwrap().1.port(),
        _ => TcpStream::connect((FAR, port)).unwrap().local_addr().unwrap().port(),
    });
    assert!(ports.iter().all(|port| ports.iter().filter(|it| *it == port).count() == 2));
}

#[test]
fn past_the_limit_new_connections_are_refused_and_old_ones_work() {
    let (listener, port) = listen();
    let (client, server) = (TcpStream::connect((FAR, port)).unwrap(), listener.accept().unwrap().0);
    // Both ends count, so this leaves room to ask and none to answer.
    net::set_connection_limit(3).unwrap();
    assert_eq!(kind(TcpStream::connect((FAR, port))), ConnectionRefused);
    net::set_connection_limit(2).unwrap();
    assert_eq!(kind(TcpStream::connect((FAR, port))), QuotaExceeded);
    client.write_all(b"x").unwrap();
    assert_eq!(server.read(&mut [0; 2]), Ok(1));
    net::set_connection_limit(1000).unwrap();
    TcpStream::connect((FAR, port)).unwrap();
}

#[test]
fn connections_leave_nothing_behind() {
    let (listener, port) = listen();
    assert_no_leak(|| {
        let client = TcpStream::connect((FAR, port)).unwrap();
        drop(listener.accept().unwrap());
        assert_eq!(rest_of(&client), b"");
    });
}
