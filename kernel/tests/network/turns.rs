//! How the goroutines that one batch of frames wakes share the cores and the card.

use crate::mirror::{self, FAR};
use crate::support::{in_parallel, ms, us, wait_until, work_for};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};
use gokern::net::UdpSocket;
use gokern::prelude::*;

const HANDLERS: usize = 8;

fn send_to_itself(socket: &UdpSocket) {
    socket.send_to(b"x", (FAR, socket.local_addr().unwrap().port())).unwrap();
}

/// Sockets whose neighbour is known, on a network that gives turns.
fn sockets() -> [UdpSocket; HANDLERS] {
    mirror::reset();
    let sockets = [(); _].map(|()| UdpSocket::bind("0.0.0.0:0").unwrap());
    send_to_itself(&sockets[0]);
    sockets[0].recv(&mut [0]).unwrap();
    // Turns may be off, after other tests.
    sleep(ms(200));
    sockets
}

/// Has a datagram arrive on each socket soon, in one batch.
fn send_batch(sockets: &[UdpSocket]) {
    mirror::jam(true);
    sockets.iter().for_each(send_to_itself);
    time::after_func(ms(1), || mirror::jam(false));
}

/// Wakes a handler on each socket, so many times.
fn batches<T: Send>(count: usize, handler: impl Fn(&UdpSocket) -> T + Sync) -> Vec<Vec<T>> {
    let sockets = sockets();
    let batch = |_| {
        send_batch(&sockets);
        in_parallel(HANDLERS, |number| {
            sockets[number].recv(&mut [0]).unwrap();
            handler(&sockets[number])
        })
    };
    (0..count).map(batch).collect()
}

fn are_alike<T: PartialEq>(all: &[T]) -> bool {
    all.iter().all(|it| *it == all[0])
}

#[test]
fn slow_quick_handlers_share_a_core_and_a_muted_card() {
    let answer = |socket: &UdpSocket| {
        send_to_itself(socket);
        // Under `--icount`, this gives the other core a go if it has been woken.
        (0..4).for_each(|_| core::hint::spin_loop());
        (runtime::current_p(), mirror::is_muted(), mirror::flushes())
    };
    let (cores, muted, mut flushes): (Vec<_>, Vec<_>, Vec<_>) =
        batches(1, answer).remove(0).into_iter().collect();
    assert!(are_alike(&cores) && muted == [true; HANDLERS], "{cores:?}, {muted:?}");
    flushes.sort();
    flushes.dedup();
    assert_eq!(flushes.len(), 3);
}

#[test]
fn slow_a_long_handler_holds_up_frames_for_a_millisecond_at_most() {
    batches(1, |socket| {
        send_to_itself(socket);
        work_for(us(1100));
        socket.set_nonblocking(true).unwrap();
        assert_eq!(socket.recv(&mut [0]), Ok(1));
    });
}

#[test]
fn slow_urgent_handlers_send_at_once() {
    let sockets = sockets();
    send_batch(&sockets);
    let handlers = sockets.map(|socket| {
        gokern::Builder::new().urgent().go(move || {
            socket.recv(&mut [0]).unwrap();
            let before = mirror::flushes();
            send_to_itself(&socket);
            mirror::flushes() - before
        })
    });
    assert_eq!(handlers.map(|handler| handler.join()), [1; HANDLERS]);
}

#[test]
fn long_handlers_spread_over_the_cores() {
    let cores = AtomicU64::new(0);
    batches(1, |_| {
        while (cores.load(SeqCst).count_ones() as usize) < runtime::gomaxprocs() {
            cores.fetch_or(1 << runtime::current_p(), SeqCst);
        }
    });
}

#[test]
fn a_turn_ends_although_its_handler_cannot_be_preempted() {
    let has_arrived = AtomicBool::new(false);
    let sockets = sockets();
    send_batch(&sockets[..1]);
    sockets[0].recv(&mut [0]).unwrap();
    // Only `net` can deliver the datagram, and only another core can run either of them.
    gokern::scope(|s| {
        runtime::no_preempt(|| {
            s.go(|| {
                send_to_itself(&sockets[1]);
                has_arrived.store(sockets[1].recv(&mut [0]) == Ok(1), SeqCst);
            });
            spin_for_another_core(&has_arrived);
        });
    });
    assert!(has_arrived.load(SeqCst));
}

#[test]
fn an_idle_core_sees_to_the_wakeups_of_one_that_cannot_be_preempted() {
    static HAS_RUNG: AtomicBool = AtomicBool::new(false);
    // With `net` there, a P is asked to make way for its own wake-ups.
    mirror::reset();
    runtime::no_preempt(|| {
        time::after_func(ms(20), || HAS_RUNG.store(true, SeqCst));
        spin_for_another_core(&HAS_RUNG);
    });
    wait_until(|| HAS_RUNG.load(SeqCst));
}

fn spin_for_another_core(is_done: &AtomicBool) {
    while runtime::gomaxprocs() > 1 && !is_done.load(SeqCst) {
        core::hint::spin_loop();
    }
}

#[test]
fn slow_handlers_that_compute_lose_their_turns_although_they_keep_within_them() {
    let muted = batches(40, |_| {
        work_for(us(10));
        mirror::is_muted()
    });
    assert_eq!(muted[0], [true; HANDLERS]);
    let turns = muted[20..].iter().filter(|batch| batch.contains(&true)).count();
    assert!(turns <= 3, "{turns}");
}
