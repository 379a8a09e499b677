//! A bad network costs time, and corrupts nothing.

use crate::mirror::{FAR, Frames, listen, meddle, noise, pair, reset, rest_of};
use crate::support::{in_parallel, ms};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use fastrand::Rng;
use gokern::net::{self, Shutdown, TcpStream};
use gokern::prelude::*;

const TCP_FLAGS: usize = 47;
const FIN: u8 = 1;
const RESET: u8 = 4;

type Harm = fn(Vec<u8>, &mut Frames, &mut Rng);

const DROP: Harm = |_, _, _| {};
const REORDER: Harm = |frame, frames, _| frames.push_front(frame);
const REPEAT: Harm = |frame, frames, _| frames.extend([frame.clone(), frame]);
const TRUNCATE: Harm =
    |frame, frames, rng| frames.push_back(frame[..rng.usize(..frame.len())].into());
const FLIP: Harm = |mut frame, frames, rng| {
    // A real card's own checksum guards the Ethernet header.
    let place = rng.usize(14..frame.len());
    frame[place] ^= 1 << rng.u8(..8);
    frames.push_back(frame);
};

/// Sends both ways at once, from the handshake to the close, with one frame in 20 harmed.
fn survives(seed: u64, harms: &'static [Harm]) {
    static HARMED: AtomicUsize = AtomicUsize::new(0);
    let ((listener, port), mut rng) = (listen(), Rng::with_seed(seed));
    HARMED.store(0, Relaxed);
    meddle(move |frame, frames| match rng.u8(..20) {
        0 => harms[HARMED.fetch_add(1, Relaxed) % harms.len()](frame, frames, &mut rng),
        _ => frames.push_back(frame),
    });
    let sent = [noise(seed, 200_000), noise(!seed, 200_000)];
    in_parallel(2, |side| {
        let stream = if side == 0 {
            TcpStream::connect((FAR, port))
        } else {
            listener.accept().map(|it| it.0)
        };
        let stream = stream.unwrap();
        scope(|s| {
            s.go(|| {
                stream
                    .write_all(&sent[side])
                    .and_then(|()| stream.shutdown(Shutdown::Write))
                    .unwrap()
            });
            assert!(rest_of(&stream) == sent[1 - side], "seed {seed}");
        });
    });
    assert!(HARMED.load(Relaxed) > 5);
}

#[test]
fn slow_each_kind_of_harm() {
    for harm in [&[DROP], &[REORDER], &[REPEAT], &[TRUNCATE], &[FLIP]] {
        (0..3).for_each(|seed| survives(seed, harm));
    }
}

#[test]
fn slow_every_kind_of_harm_at_once() {
    (0..20).for_each(|seed| survives(seed, &[DROP, REORDER, REPEAT, TRUNCATE, FLIP]));
}

#[test]
fn slow_a_lost_last_acknowledgement_is_repeated() {
    static RESETS: AtomicUsize = AtomicUsize::new(0);
    let (client, server) = pair();
    drop(client);
    assert_eq!(rest_of(&server), b"");
    let mut is_first = true;
    meddle(move |frame, frames| {
        RESETS.fetch_add(usize::from(frame[TCP_FLAGS] & RESET != 0), Relaxed);
        if frame[TCP_FLAGS] & FIN != 0 || !core::mem::take(&mut is_first) {
            frames.push_back(frame);
        }
    });
    drop(server);
    sleep(ms(500));
    assert_eq!(net::connections(), 1);
    sleep(ms(1000));
    assert_eq!((net::connections(), RESETS.load(Relaxed)), (0, 0));
}

#[test]
fn junk_between_the_frames_is_ignored() {
    let ((client, server), mut rng, sent) = (pair(), Rng::with_seed(1), noise(3, 300_000));
    meddle(move |frame, frames| {
        for protocol in [[8, 0], [8, 6]] {
            let mut junk = frame[..rng.usize(14..=frame.len().min(80))].to_vec();
            let kept = rng.usize(14..=junk.len());
            rng.fill(&mut junk[kept..]);
            junk[12..14].copy_from_slice(&protocol);
            frames.push_back(junk);
        }
        frames.push_back(frame);
    });
    scope(|s| {
        s.go(|| { client }.write_all(&sent).unwrap());
        assert!(rest_of(&{ server }) == sent);
    });
    reset();
}
