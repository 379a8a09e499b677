//! The host's own TCP, talking to a guest's through each card.

use super::{Server, free_port};
use crate::harness::{Outcome, Program, number_after};
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::time::Duration;

const MIB: usize = 1 << 20;

fn start(options: &[&str]) -> Server {
    Server::start(&mut Program::new(include_str!("server.rs.in")).command(options))
}

fn ask(server: &Server, command: &str) -> TcpStream {
    let mut stream = server.connect();
    stream.write_all(command.as_bytes()).unwrap();
    stream
}

fn rest_of(mut stream: &TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

fn assert_echoes(mut stream: &TcpStream) {
    let mut reply = [0; 4];
    stream.write_all(b"ping").and_then(|()| stream.read_exact(&mut reply)).unwrap();
    assert_eq!(&reply, b"ping");
}

/// QEMU accepts the host's connection before it asks the guest, so a refusal is an end.
fn assert_refused(mut stream: &TcpStream) {
    let outcome = stream.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(outcome, Ok(0) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
}

fn echo(server: &Server, len: usize) {
    let (stream, mut sent, mut received) = (ask(server, "e"), vec![0; len], Vec::new());
    fastrand::Rng::with_seed(1).fill(&mut sent);
    std::thread::scope(|s| {
        s.spawn(|| {
            (&stream).write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap()
        });
        (&stream).read_to_end(&mut received).unwrap();
    });
    assert!(received == sent, "{} of {len} bytes came back, or they differ", received.len());
}

/// Each end closes first in half of them. Returns the bytes of the guest's heap afterwards.
fn open_and_close(server: &Server, count: usize) -> usize {
    for _ in 0..count / 2 {
        assert_echoes(&ask(server, "e"));
        assert_eq!(rest_of(&ask(server, "c")), "closed by the guest");
    }
    rest_of(&ask(server, "m")).parse().unwrap()
}

#[test]
fn a_hundred_mebibytes_come_back_intact() {
    echo(&start(&[]), 100 * MIB);
}

#[test]
fn intel_cards_carry_a_stream_by_wire_and_by_message() {
    echo(&start(&["--card=e1000", "--smp=1"]), 4 * MIB);
    echo(&start(&["--card=e1000e", "--env=GOKERN_IP=10.0.2.15/24"]), 4 * MIB);
}

#[test]
#[ignore = "slow"]
fn every_card_works_on_every_machine() {
    for card in ["--card=virtio", "--card=e1000", "--card=e1000e"] {
        for machine in ["--qemu-arg=pc", "--qemu-arg=q35"] {
            for firmware in ["--mem=6G", "--uefi"] {
                echo(&start(&[card, "--qemu-arg=-machine", machine, firmware]), 10 * MIB);
            }
        }
    }
}

#[test]
fn half_closes_resets_and_refusals_reach_the_other_side() {
    let unused = free_port();
    let mut server = start(&[&format!("--forward={unused}:81")]);
    assert_refused(&TcpStream::connect((Ipv4Addr::LOCALHOST, unused)).unwrap());

    let mut stream = ask(&server, "h");
    assert_eq!(rest_of(&stream), "");
    stream.write_all(b"after the close").unwrap();
    drop(stream);
    server.running.wait_for("heard after the close");

    let mut stream = ask(&server, "r");
    stream.read_exact(&mut [0]).unwrap();
    rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
    drop(stream);
    server.running.wait_for("read gave Err(ConnectionReset)");

    assert_refused(&ask(&server, "unread"));
    rest_of(&ask(&server, "m"));

    let (old, mut limiter) = (ask(&server, "e"), ask(&server, "l"));
    limiter.read_exact(&mut [0]).unwrap();
    assert_refused(&ask(&server, "c"));
    assert_echoes(&old);
}

#[test]
fn two_thousand_connections_stay_open_and_leave_memory_level() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let limit = rustix::process::Rlimit { current: limit.maximum, ..limit };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    let server = start(&[]);
    let before = open_and_close(&server, 2);
    let streams = Vec::from_iter((0..2000).map(|_| ask(&server, "e")));
    streams.iter().for_each(assert_echoes);
    streams.iter().for_each(assert_echoes);
    drop(streams);
    // Tables keep their capacity. The connections took 160 MiB.
    let after = open_and_close(&server, 2);
    assert!(after < before + MIB, "{before} bytes became {after}");
}

#[test]
#[ignore = "slow"]
fn fifty_thousand_connections_leave_memory_level() {
    let server = start(&[]);
    let (before, after) = (open_and_close(&server, 1000), open_and_close(&server, 50_000));
    assert!(after < before + MIB, "{before} bytes became {after}");
}

#[test]
fn what_main_wrote_arrives_although_it_has_returned() {
    let program = Program::new(
        r#"fn main() -> io::Result<()> {
            let listener = gokern::net::TcpListener::bind("0.0.0.0:80")?;
            println!("listening on 80");
            listener.accept()?.0.write_all(&[b'x'; 32_000])
        }"#,
    );
    let mut server = Server::start(&mut program.command(&[]));
    assert_eq!(rest_of(&server.connect()).len(), 32_000);
    server.running.finish().ends_with("listening");
}

#[test]
fn a_client_that_never_closes_does_not_delay_the_end() {
    let program = Program::new(
        r#"fn main() -> io::Result<()> {
            let listener = gokern::net::TcpListener::bind("0.0.0.0:80")?;
            println!("listening on 80");
            listener.accept()?.0.write_all(b"all")?;
            time::after_func(Duration::from_secs(25), || println!("still here"));
            runtime::exit(0)
        }"#,
    );
    let mut server = Server::start(&mut program.command(&[]));
    let stream = server.connect();
    assert_eq!(rest_of(&stream), "all");
    server.running.finish().ends_with("listening");
}

/// Fills a looped connection from `writer` to `reader`, runs `setup`, and exits. With no card
/// of QEMU's, idle time is skipped.
fn exit_while_writing(setup: &str) -> Outcome {
    let program = Program::new(&format!(
        r#"struct Unplugged;
        impl gokern::net::Card for Unplugged {{
            fn address(&self) -> [u8; 6] {{ [2; 6] }}
            fn receive(&mut self, _: &mut [u8; gokern::net::MAX_FRAME]) -> Option<usize> {{ None }}
            fn transmit(&mut self, _: &[u8]) -> bool {{ true }}
            fn flush(&mut self) {{}}
        }}
        fn main() -> io::Result<()> {{
            gokern::net::attach(Unplugged, gokern::hw::Irq::new()?)?;
            let listener = gokern::net::TcpListener::bind("127.0.0.1:80")?;
            let writer = gokern::net::TcpStream::connect("127.0.0.1:80")?;
            let reader = listener.accept()?.0;
            for _ in 0..2 {{
                writer.write_all(&[0; 32 << 10])?;
                sleep(Duration::from_millis(100));
            }}
            {setup}
            runtime::exit(0)
        }}"#
    ));
    program.run(&["--smp=1", "--icount", "--timeout=120", "--env=GOKERN_IP=10.0.2.15/24"])
}

#[test]
fn the_end_does_not_wait_for_what_is_written_after_it() {
    let outcome = exit_while_writing(
        r#"go(move || while writer.write_all(&[0; 4096]).is_ok() {});
        go(move || {
            for _ in 0..64 {
                sleep(Duration::from_millis(10));
                reader.read_exact(&mut [0; 4096]).unwrap();
            }
            println!("still here");
        });"#,
    );
    assert_eq!(outcome.succeeds().text(), "");
}

#[test]
fn the_end_waits_for_as_long_as_the_peer_keeps_reading() {
    let outcome = exit_while_writing(
        r#"go(move || {
            for round in 1..=4 {
                sleep(Duration::from_secs(12));
                println!("round {round}");
                reader.read_exact(&mut [0; 9000]).unwrap();
            }
            sleep(Duration::from_secs(60));
        });"#,
    );
    assert!(!outcome.errors().contains("not yet delivered"), "{}", outcome.errors());
    outcome.ends_with("round 4");
}

/// Has a program write all that it can and exit. `dawdle` then returns how much it read.
fn assert_outlives_the_program(dawdle: impl FnOnce(&TcpStream) -> usize) {
    let program = Program::new(
        r#"fn main() -> io::Result<()> {
            let listener = gokern::net::TcpListener::bind("0.0.0.0:80")?;
            println!("listening on 80");
            let (stream, mut written) = (listener.accept()?.0, 0);
            stream.set_write_timeout(Some(Duration::from_secs(1)))?;
            while let Ok(len) = stream.write(&[b'x'; 4096]) {
                written += len;
            }
            // The stream's own buffer is full, and is abandoned by an exit that cannot block.
            println!("acknowledged {} bytes", written - (32 << 10));
            runtime::no_preempt(|| runtime::exit(0))
        }"#,
    );
    let mut server = Server::start(&mut program.command(&[]));
    let stream = server.connect();
    server.running.wait_for(" bytes");
    let received = (dawdle(&stream) + rest_of(&stream).len()) as u64;
    let acknowledged = number_after(&server.running.finish().succeeds().text(), "acknowledged ");
    assert!(received >= acknowledged, "{received} of {acknowledged}");
}

#[test]
fn what_qemu_holds_for_a_slow_client_outlives_the_program() {
    assert_outlives_the_program(|_| {
        // Time enough for QEMU to be ended, if nothing kept it.
        std::thread::sleep(Duration::from_millis(500));
        0
    });
}

#[test]
#[ignore = "slow"]
#[cfg(target_os = "linux")]
fn a_client_that_reads_too_slowly_for_qemu_to_notice_gets_everything() {
    assert_outlives_the_program(|mut stream| {
        let sip = |_| {
            std::thread::sleep(Duration::from_millis(100));
            stream.read(&mut [0; 2000]).unwrap()
        };
        (0..350).map(sip).sum()
    });
}
