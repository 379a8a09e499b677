//! Look-ups, against a name server that lives behind the mirror.

use crate::mirror::{FAR, kind, listen, reset};
use crate::support::ms;
use gokern::io::ErrorKind::*;
use gokern::net::{self, IpAddr, TcpStream, UdpSocket};
use gokern::prelude::*;

/// A reply to `query` with this response code, and these records for the name asked.
fn reply(query: &[u8], code: u8, records: &[(u8, &[u8])]) -> Vec<u8> {
    let mut reply = query.to_vec();
    (reply[2], reply[3], reply[7]) = (0x81, 0x80 | code, records.len() as u8);
    for &(kind, data) in records {
        reply.extend([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 60, 0, data.len() as u8]);
        reply.extend(data);
    }
    reply
}

/// Runs `client` beside a server that sends whatever `answer` makes of each query.
fn with_server(mut answer: impl FnMut(&[u8]) -> Vec<Vec<u8>> + Send, client: impl FnOnce()) {
    reset();
    let (socket, (context, cancel)) =
        (UdpSocket::bind("0.0.0.0:53").unwrap(), Context::background().with_cancel());
    socket.set_context(&context);
    scope(|s| {
        s.go(|| {
            let mut query = [0; 512];
            while let Ok((len, from)) = socket.recv_from(&mut query) {
                answer(&query[..len]).iter().for_each(|reply| _ = socket.send_to(reply, from));
            }
        });
        client();
        cancel.cancel();
    });
}

#[test]
fn names_resolve_through_aliases() {
    let answer = |query: &[u8]| match &query[12..query.len() - 4] {
        b"\x03www\x04test\0" => {
            vec![reply(
                query,
                0,
                &[(5, b"\x03far\xc0\x10"), (1, &FAR.octets()), (1, &[10, 9, 0, 9])],
            )]
        }
        b"\x06broken\x04test\0" => vec![reply(query, 2, &[])],
        _ => vec![reply(query, 3, &[])],
    };
    with_server(answer, || {
        assert_eq!(
            net::lookup_host("www.test.").unwrap(),
            [FAR.into(), IpAddr::from([10, 9, 0, 9])]
        );
        assert_eq!(kind(net::lookup_host("other.test")), NotFound);
        assert_eq!(kind(net::lookup_host("broken.test")), Other);
        assert_eq!(kind(net::lookup_host(&"long.".repeat(60))), InvalidInput);
        let (_listener, port) = listen();
        let stream = TcpStream::connect(format!("www.test:{port}")).unwrap();
        assert_eq!(stream.peer_addr(), Ok((FAR, port).into()));
    });
}

#[test]
fn replies_that_are_not_ours_or_not_whole_are_ignored() {
    let answer = |query: &[u8]| {
        let wrong = reply(query, 0, &[(1, &[10, 9, 0, 66])]);
        let changed = |place: usize| {
            Vec::from_iter((0..).zip(&wrong).map(|(at, byte)| byte ^ u8::from(at == place)))
        };
        let mut replies = Vec::from_iter((0..wrong.len()).map(|len| wrong[..len].to_vec()));
        replies.extend([changed(0), changed(13), reply(query, 0, &[(1, &FAR.octets())])]);
        replies
    };
    with_server(answer, || assert_eq!(net::lookup_host("www.test").unwrap(), [FAR]));
}

#[test]
fn slow_a_silent_server_is_asked_three_times_unless_the_context_ends() {
    let mut queries = 0;
    let ignore = |_: &[u8]| {
        queries += 1;
        Vec::new()
    };
    with_server(ignore, || {
        let (start, (context, _)) = (Instant::now(), Context::background().with_timeout(ms(1500)));
        assert_eq!(kind(net::lookup_host_with(&context, "www.test")), TimedOut);
        assert_eq!(kind(net::lookup_host("www.test")), TimedOut);
        assert_eq!(start.elapsed().as_millis() / 100, 85);
    });
    assert_eq!(queries, 2 + 3);
}
