//! What passes between the view, the program and the person who watches.

use super::picture::Text;
use crate::machine::clock::MICROSECOND;
use crate::machine::console;
use crate::machine::handler_lock::HandlerLock;
use crate::machine::input::{self, Event};
use crate::machine::text::clipped;
use crate::sched::knobs;
use arrayvec::ArrayVec;
use core::fmt::{self, Display};
use core::time::Duration;
use gokern_abi::serial::Stream;

/// What `+` and `-` step through, in microseconds.
const THRESHOLDS: [u64; 13] =
    [100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000, 200_000, 500_000, 1_000_000];
pub const OWN_KEYS: &str = "a  asynchronous preemption off and on    + -  threshold";

pub static MAILBOX: HandlerLock<Mailbox> = HandlerLock::new(Mailbox::EMPTY);

/// Keys go to the program, and texts come from it.
pub struct Mailbox {
    pub keys: ArrayVec<u8, 64>,
    pub caption: Text,
    pub help: Text,
}

impl Mailbox {
    pub const EMPTY: Self =
        Self { keys: ArrayVec::new_const(), caption: Text::new_const(), help: Text::new_const() };
}

pub fn settings() -> impl Display {
    fmt::from_fn(|f| {
        let signals = if knobs::async_preemption() { "on" } else { "OFF" };
        let (ps, threshold) = (knobs::gomaxprocs(), Duration::from_nanos(knobs::threshold()));
        write!(f, "GOMAXPROCS {ps}, asynchronous preemption {signals}, threshold {threshold:?}")
    })
}

/// Takes one key, if any waits, and obeys it if it is the view's own.
pub fn read_key() {
    let Some(Event::Typed(key) | Event::Piped(key)) = input::take() else { return };
    if key.is_ascii_graphic() {
        // A program that does not take its keys loses the newest.
        _ = MAILBOX.with(|mailbox| mailbox.keys.try_push(key));
    }
    let mut thresholds = THRESHOLDS.into_iter().map(|micros| micros * MICROSECOND);
    let now = knobs::threshold();
    match key {
        b'a' => knobs::set_async_preemption(!knobs::async_preemption()),
        b'+' | b'=' => knobs::set_threshold(thresholds.find(|&next| next > now).unwrap_or(now)),
        b'-' => knobs::set_threshold(thresholds.rfind(|&next| next < now).unwrap_or(now)),
        _ => return,
    }
    say(settings());
}

/// Prints a line without allocating.
pub fn say(text: impl Display) {
    console::write(Stream::Stdout, clipped::<320>(format_args!("live: {text}\n")).as_bytes());
}
