//! What ends a wait. Tests named `slow` pass minutes of guest time, and so need `--icount`.

use crate::mirror::{ABSENT, FAR, kind, listen, meddle, pair, reset};
use crate::support::{Spinners, in_parallel, ms, us};
use gokern::Builder;
use gokern::hw::Irq;
use gokern::io::ErrorKind::*;
use gokern::net::{self, Shutdown, TcpStream};
use gokern::prelude::*;

#[test]
fn a_timeout_ends_one_call_and_spares_the_stream() {
    let (client, server) = pair();
    assert_eq!(kind(client.set_read_timeout(Some(Duration::ZERO))), InvalidInput);
    client.set_read_timeout(Some(ms(20))).unwrap();
    client.set_write_timeout(Some(ms(20))).unwrap();
    let start = Instant::now();
    assert_eq!(kind(client.read(&mut [0])), TimedOut);
    assert!(start.elapsed() >= ms(20));
    assert_eq!(kind(client.write_all(&vec![0; 1 << 20])), TimedOut);
    client.set_read_timeout(None).unwrap();
    server.write_all(b"x").unwrap();
    assert_eq!(client.read(&mut [0; 2]), Ok(1));
    client.set_nonblocking(true).unwrap();
    assert_eq!(kind(client.read(&mut [0])), WouldBlock);
}

#[test]
fn a_context_ends_reads_accepts_and_connects() {
    let (listener, port) = listen();
    let (client, _server) = (TcpStream::connect((FAR, port)).unwrap(), listener.accept().unwrap());
    let (context, cancel) = Context::background().with_cancel();
    client.set_context(&context);
    listener.set_context(&context);
    time::after_func(ms(5), move || cancel.cancel());
    let kinds = in_parallel(3, |number| match number {
        0 => kind(client.read(&mut [0])),
        1 => kind(listener.accept()),
        _ => kind(TcpStream::connect_with(&context, (ABSENT, 80))),
    });
    assert_eq!(kinds, [Cancelled; 3]);
    assert_eq!(kind(client.write(b"there is room")), Cancelled);
    assert_eq!(kind(TcpStream::connect_timeout(&(ABSENT, 80).into(), ms(5))), TimedOut);
}

#[test]
fn a_shutdown_wakes_every_reader() {
    let (client, _server) = pair();
    let clone = client.try_clone().unwrap();
    time::after_func(ms(5), move || clone.shutdown(Shutdown::Read).unwrap());
    assert_eq!(in_parallel(5, |_| client.read(&mut [0]).unwrap()), [0; 5]);
}

#[test]
fn waiting_on_the_network_or_an_interrupt_is_no_leak() {
    let ((client, server), irq) = (pair(), Irq::new().unwrap());
    let clone = irq.clone();
    let waiters = [go(move || assert_eq!(server.read(&mut [0]), Ok(0))), go(move || clone.wait())];
    sleep(ms(5));
    assert_eq!(runtime::leaked_goroutines().len(), 0);
    drop(client);
    irq.raise();
    waiters.into_iter().for_each(|waiter| waiter.join());
}

#[test]
#[should_panic(expected = "deadlock")]
fn the_network_alone_hides_no_deadlock() {
    let _open = pair();
    let (_sender, receiver) = chan::<()>(0);
    _ = receiver.recv();
}

#[test]
fn an_interrupt_is_kept_until_each_clone_has_waited() {
    let irq = Irq::new().unwrap();
    let clone = irq.clone();
    assert!(!irq.wait_timeout(ms(1)));
    irq.raise();
    irq.raise();
    assert!(irq.wait_timeout(ms(1)) && !irq.wait_timeout(ms(1)) && clone.wait_timeout(ms(1)));
    time::after_func(ms(1), move || clone.raise());
    irq.wait();
}

#[test]
fn slow_a_silent_peer_is_given_up_and_an_idle_one_is_not() {
    let (client, server) = pair();
    let (halts, start) = (runtime::stats().halts, Instant::now());
    sleep(Duration::from_secs(3600));
    assert!(runtime::stats().halts - halts < 1000, "an idle network woke the core");
    client.write_all(b"x").unwrap();
    assert_eq!(server.read(&mut [0; 2]), Ok(1));

    meddle(|_, _| {});
    client.write_all(b"lost").unwrap();
    drop(server);
    assert_eq!(kind(client.read(&mut [0])), TimedOut);
    assert_eq!((start.elapsed().as_secs(), net::connections()), (3600 + 150, 1));
    assert_eq!(kind(TcpStream::connect((FAR, 80))), TimedOut);
}

#[test]
fn slow_a_reader_that_pauses_loses_nothing() {
    let (client, server) = pair();
    let writer = go(move || client.write_all(&vec![7; 200_000]).unwrap());
    sleep(Duration::from_secs(1000));
    assert_eq!(server.read_to_end(&mut Vec::new()), Ok(200_000));
    writer.join();
}

#[test]
fn slow_urgent_goroutines_talk_past_a_spinner() {
    reset();
    let (client, server) = pair();
    let _spinners = Spinners::new(2);
    let urgent = || Builder::new().urgent();
    let echo =
        urgent().go(move || while server.read(&mut [0]) == Ok(1) && server.write(b"y").is_ok() {});
    let round_trip = move |_| {
        sleep(ms(1));
        let start = Instant::now();
        client.write_all(b"x").and_then(|()| client.read_exact(&mut [0])).unwrap();
        start.elapsed()
    };
    let worst = urgent().go(|| (0..20).map(round_trip).max().unwrap()).join();
    assert!(worst < us(200), "{worst:?}");
    echo.join();
}
