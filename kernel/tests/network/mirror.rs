//! A card whose network is a mirror: what is sent to [`FAR`] comes back from there. So a
//! connection to `FAR` reaches this machine's own listener, by way of the card.

extern crate alloc;

use crate::support::wait_until;
use alloc::collections::VecDeque;
use core::fmt::Debug;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use gokern::hw::Irq;
use gokern::net::{self, Card, Ipv4Addr, MAX_FRAME, TcpListener, TcpStream};
use gokern::prelude::*;

pub const OWN: Ipv4Addr = Ipv4Addr::new(10, 9, 0, 1);
pub const FAR: Ipv4Addr = Ipv4Addr::new(10, 9, 0, 2);
/// On the same network, and never answers.
pub const ABSENT: Ipv4Addr = Ipv4Addr::new(10, 9, 0, 3);
pub const OWN_BROADCAST: Ipv4Addr = Ipv4Addr::new(10, 9, 0, 255);

const OWN_HARDWARE: [u8; 6] = [2, 0, 0, 0, 0, 1];
const FAR_HARDWARE: [u8; 6] = [2, 0, 0, 0, 0, 2];
/// So few that the stack often finds the card full.
const ROOM: usize = 16;

pub type Frames = VecDeque<Vec<u8>>;
/// Puts an IP frame among those on their way in, or does something else with it.
type Meddler = Box<dyn FnMut(Vec<u8>, &mut Frames) + Send>;

static MEDDLER: sync::Mutex<Option<Meddler>> = sync::Mutex::new(None);
static INJECTED: sync::Mutex<Frames> = sync::Mutex::new(Frames::new());
static IRQ: sync::Mutex<Option<Irq>> = sync::Mutex::new(None);
static IS_JAMMED: AtomicBool = AtomicBool::new(false);
static IS_MUTED: AtomicBool = AtomicBool::new(false);
static FLUSHES: AtomicUsize = AtomicUsize::new(0);

struct Mirror {
    frames: Frames,
    irq: Irq,
}

impl Card for Mirror {
    fn address(&self) -> [u8; 6] {
        OWN_HARDWARE
    }

    fn receive(&mut self, buffer: &mut [u8; MAX_FRAME]) -> Option<usize> {
        let Some(frame) = self.frames.pop_front().or_else(|| INJECTED.lock().pop_front()) else {
            IS_MUTED.store(false, SeqCst);
            return None;
        };
        buffer[..frame.len()].copy_from_slice(&frame);
        Some(frame.len())
    }

    fn transmit(&mut self, sent: &[u8]) -> bool {
        if self.frames.len() >= ROOM || IS_JAMMED.load(SeqCst) {
            return false;
        }
        let mut frame = [&OWN_HARDWARE, &FAR_HARDWARE, &sent[12..]].concat();
        if sent[12..14] == [8, 6] && sent[38..42] == FAR.octets() {
            frame[21] = 2;
            frame.splice(22..42, [&FAR_HARDWARE[..], &FAR.octets(), &sent[22..32]].concat());
            self.frames.push_back(frame);
        } else if sent[12..14] == [8, 0] {
            // Checksums are sums, so they survive the swap of the addresses.
            frame[26..34].rotate_left(4);
            match &mut *MEDDLER.lock() {
                Some(meddle) => meddle(frame, &mut self.frames),
                None => self.frames.push_back(frame),
            }
        }
        true
    }

    fn flush(&mut self) {
        FLUSHES.fetch_add(1, SeqCst);
        if !is_muted() {
            self.irq.raise();
        }
    }

    fn mute(&mut self) {
        IS_MUTED.store(true, SeqCst);
    }
}

/// Starts the network, or waits until it is as it was at the start.
pub fn reset() {
    static ATTACHED: sync::Once = sync::Once::new();
    ATTACHED.call_once(|| {
        let irq = Irq::new().unwrap();
        *IRQ.lock() = Some(irq.clone());
        net::attach(Mirror { frames: Frames::new(), irq: irq.clone() }, irq).unwrap();
    });
    *MEDDLER.lock() = None;
    wait_until(|| net::connections() == 0);
}

pub fn meddle(meddler: impl FnMut(Vec<u8>, &mut Frames) + Send + 'static) {
    *MEDDLER.lock() = Some(Box::new(meddler));
}

/// Has an IP packet arrive.
pub fn inject(packet: &[u8]) {
    INJECTED.lock().push_back([&OWN_HARDWARE[..], &FAR_HARDWARE, &[8, 0], packet].concat());
    IRQ.lock().as_ref().unwrap().raise();
}

/// Makes the card refuse every frame, or take them again.
pub fn jam(is_jammed: bool) {
    IS_JAMMED.store(is_jammed, SeqCst);
}

pub fn is_muted() -> bool {
    IS_MUTED.load(SeqCst)
}

/// How many batches the card has been told of.
pub fn flushes() -> usize {
    FLUSHES.load(SeqCst)
}

/// A listener, and its port.
pub fn listen() -> (TcpListener, u16) {
    reset();
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Both ends of a connection.
pub fn pair() -> (TcpStream, TcpStream) {
    let (listener, port) = listen();
    (TcpStream::connect((FAR, port)).unwrap(), listener.accept().unwrap().0)
}

#[track_caller]
pub fn kind(result: io::Result<impl Debug>) -> io::ErrorKind {
    result.unwrap_err().kind()
}

pub fn rest_of(stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
