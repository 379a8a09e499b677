//! The console, serial port and screen, on which messages never interleave and
//! nobody blocks.
//!
//! One message is in flight at a time, and every writer helps with it, a few
//! microseconds' worth under each hold of the lock. So a writer can be preempted in
//! mid-line without holding up one that cannot wait, such as `stop_the_world`.

pub mod canvas;
mod screen;

pub use screen::Screen;

use super::program;
use super::serial::{FIFO_SIZE, Transmitter};
use crate::cpu::PreemptOff;
use alloc::boxed::Box;
use core::fmt;
use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::recording::Notice;
use gokern_abi::serial::{self, ESCAPE, Stream};
use smallvec::SmallVec;
use spin::mutex::SpinMutex;
use x86_64::instructions::interrupts::without_interrupts;

const NOBODY: usize = usize::MAX;

struct Console {
    port: Option<Transmitter>,
    screen: Option<Box<Screen>>,
    /// Whether the host expects [`serial`]'s framing.
    is_framed: bool,
    /// The stream that the host was last told of.
    stream: Stream,
    /// Bytes ready for the UART.
    outgoing: SmallVec<u8, { 2 * FIFO_SIZE }>,
    /// The rest of the message in flight, whose writer waits until it has gone.
    unsent: NonNull<[u8]>,
    audience: Audience,
    /// How many messages have been taken on.
    messages: u64,
}

/// Whom a message is for.
#[derive(Clone, Copy, PartialEq)]
enum Audience {
    /// Whoever reads this stream of the program's.
    Stream(Stream),
    /// A person at the machine. A host is not told.
    Operator,
    /// The host, to which it is one of [`serial`]'s commands.
    Host,
}

// SAFETY: `unsent` is plain bytes, which their writer keeps alive and unchanged.
unsafe impl Send for Console {}

static CONSOLE: SpinMutex<Console> = SpinMutex::new(Console {
    port: None,
    screen: None,
    is_framed: false,
    stream: Stream::Stdout,
    outgoing: SmallVec::new(),
    unsent: NonNull::slice_from_raw_parts(NonNull::dangling(), 0),
    audience: Audience::Operator,
    messages: 0,
});

/// The core that holds the lock. A core believes it only of itself.
static HOLDER: AtomicUsize = AtomicUsize::new(NOBODY);

pub fn attach_port(port: Option<Transmitter>) {
    with(|console| console.port = port);
}

pub fn attach_screen(screen: Option<Box<Screen>>) {
    with(|console| console.screen = screen);
}

/// Tells the host, if there is one, that what follows is the kernel's.
pub fn greet() {
    with(|console| console.is_framed = program::bundle().hosted);
    tell_host(serial::GREETING);
}

/// Sends `message` whole. It works in any context.
pub fn write(stream: Stream, message: &[u8]) {
    deliver(Audience::Stream(stream), message);
}

/// Shows `text` to a person at the machine. It is no part of a hosted run's output.
pub fn show(text: &[u8]) {
    deliver(Audience::Operator, text);
}

/// Whether [`show`] reaches anyone.
pub fn has_operator() -> bool {
    with(|console| console.screen.is_some() || !console.is_framed)
}

/// Sends one of [`serial`]'s commands, if there is a host.
pub fn tell_host(command: &[u8]) {
    deliver(Audience::Host, command);
}

/// Sends `notice` to the host, if there is one.
pub fn notify_host(notice: Notice) {
    if program::bundle().hosted {
        write(Stream::Notices, bytemuck::bytes_of(&notice.encode(super::clock::now())));
    }
}

/// Formats a message, then sends it whole. Past 256 bytes, that allocates.
pub fn print(stream: Stream, message: fmt::Arguments<'_>) {
    struct Buffer(SmallVec<u8, 256>);

    impl fmt::Write for Buffer {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.extend_from_slice_copy(text.as_bytes());
            Ok(())
        }
    }

    let mut buffer = Buffer(SmallVec::new());
    let formatted = fmt::write(&mut buffer, message);
    write(stream, &buffer.0);
    formatted.expect("a formatting trait returned an error");
}

/// Writes to standard error piece by piece, without allocating.
pub struct Unbuffered;

impl fmt::Write for Unbuffered {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        write(Stream::Stderr, text.as_bytes());
        Ok(())
    }
}

/// Finishes the message in flight, then runs `work` on the screen, if there is one.
pub fn adjust_screen(work: impl FnOnce(&mut Screen)) {
    show(b"");
    with_screen(work);
}

fn with_screen<T>(work: impl FnOnce(&mut Screen) -> T) -> Option<T> {
    with(|console| console.screen.as_deref_mut().map(work))
}

/// Runs `work` while no other core can be inside the console.
pub fn while_locked(work: impl FnOnce()) {
    with(|_| work());
}

/// Whether nobody was inside the console a moment ago.
pub fn is_unlocked() -> bool {
    !CONSOLE.is_locked()
}

/// If this core crashed inside the console, frees the lock, and gives up the screen
/// as the likely cause.
///
/// # Safety
/// The code that crashed never resumes.
pub unsafe fn recover(off: &PreemptOff) {
    if HOLDER.load(Relaxed) == off.core() {
        // SAFETY: the guard is in a frame of this core's that never resumes.
        unsafe { CONSOLE.force_unlock() };
        with(|console| core::mem::forget(console.screen.take()));
    }
}

fn deliver(audience: Audience, message: &[u8]) {
    let mut ticket = None;
    while !with(|console| {
        if ticket.is_none() && console.is_idle() {
            ticket = Some(console.take_on(audience, message));
        }
        console.advance();
        ticket.is_some_and(|ticket| ticket != console.messages || console.is_idle())
    }) {}
}

/// Handlers print, so interrupts are masked; and a stack overflow is reported
/// here, so none may strike under the lock. Waiting for it holds nothing off.
fn with<T>(work: impl FnOnce(&mut Console) -> T) -> T {
    let mut work = Some(work);
    loop {
        let off = PreemptOff::enter();
        let attempt = || {
            let mut console = CONSOLE.try_lock()?;
            HOLDER.store(off.core(), Relaxed);
            let result = work.take().map(|work| work(&mut console));
            HOLDER.store(NOBODY, Relaxed);
            result
        };
        if let Some(result) = off.on_system_stack(|| without_interrupts(attempt)) {
            return result;
        }
        drop(off);
        while CONSOLE.is_locked() {
            core::hint::spin_loop();
        }
    }
}

impl Console {
    fn is_idle(&self) -> bool {
        self.is_sent() && self.screen.as_ref().is_none_or(|screen| screen.is_drawn())
    }

    fn is_sent(&self) -> bool {
        self.unsent.is_empty() && self.outgoing.is_empty()
    }

    fn take_on(&mut self, audience: Audience, message: &[u8]) -> u64 {
        if let Audience::Stream(stream) = audience
            && self.is_framed
            && core::mem::replace(&mut self.stream, stream) != stream
        {
            self.outgoing.extend(stream.command());
        }
        (self.unsent, self.audience) = (message.into(), audience);
        self.messages += 1;
        self.messages
    }

    /// Takes one step with the message in flight, and never waits. Drawing comes
    /// last, so that text which scrolls straight off the screen is never drawn.
    fn advance(&mut self) {
        if !self.is_sent() {
            self.consume_some();
            self.send_some();
        } else if let Some(screen) = &mut self.screen {
            screen.draw_some();
        }
    }

    fn consume_some(&mut self) {
        // SAFETY: the writer is still inside `deliver`, so its message is alive.
        let mut unsent = unsafe { self.unsent.as_ref() };
        let room = FIFO_SIZE.saturating_sub(self.outgoing.len()).min(unsent.len());
        for &byte in unsent.split_off(..room).unwrap_or_default() {
            match (self.audience, self.is_framed, byte) {
                (Audience::Host, false, _) | (Audience::Operator, true, _) => {}
                (Audience::Stream(_), true, ESCAPE) => self.outgoing.extend([ESCAPE; 2]),
                (_, false, b'\n') => self.outgoing.extend(*b"\r\n"),
                _ => self.outgoing.push(byte),
            }
            if let Some(screen) = &mut self.screen
                && !matches!(
                    self.audience,
                    Audience::Host | Audience::Stream(Stream::Tests | Stream::Notices)
                )
            {
                screen.write(byte);
            }
        }
        self.unsent = if unsent.is_empty() { <&[u8]>::default().into() } else { unsent.into() };
    }

    fn send_some(&mut self) {
        let Some(port) = self.port.as_mut().filter(|_| !self.outgoing.is_empty()) else {
            return self.outgoing.clear();
        };
        self.outgoing.drain(..port.send(&self.outgoing));
        // A host that is slow to read must lose nothing, and has its own time limit.
        if port.is_stuck() && !self.is_framed {
            self.outgoing.clear();
        }
    }
}
