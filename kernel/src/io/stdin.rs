//! Standard input: the host's under `gokern run`, and otherwise the serial port and
//! the keyboard.

use super::line::Editor;
use super::{Error, ErrorKind, Result};
use crate::machine::input::{self, Event};
use crate::sched::goroutine::WaitReason;
use crate::sched::lines::{self, Line};
use crate::sched::park::park_unlocking;
use crate::sched::processor::Local;
use crate::sched::ready::WaitQueue;
use crate::sync::Mutex;
use alloc::string::String;

const READABLE: Line = Line(0);

/// Held for a whole line, so that each goes to one reader. Empty until the first.
static EDITOR: Mutex<Option<Editor>> = Mutex::new(None);

/// A handle to standard input. Any number of goroutines can have one.
#[derive(Debug)]
pub struct Stdin(());

/// Standard input.
///
/// ```
/// # use gokern::prelude::*;
/// let mut name = String::new();
/// io::stdin().read_line(&mut name).unwrap();
/// println!("hello, {}", name.trim());
/// ```
pub fn stdin() -> Stdin {
    Stdin(())
}

impl Stdin {
    /// Appends the next line to `buffer`, with its line end, and returns its length.
    /// Only the calling goroutine waits.
    ///
    /// `Ok(0)` is the end of the input, Ctrl-D on an empty line, or a machine with
    /// nothing to type on. Piped input arrives byte for byte, and a typed line ends in
    /// `\n` whatever the terminal sent.
    ///
    /// # Errors
    /// If the line is not UTF-8. It is consumed, and `buffer` is unchanged.
    pub fn read_line(&self, buffer: &mut String) -> Result<usize> {
        let mut editor = EDITOR.lock();
        let editor = editor.get_or_insert_with(|| {
            input::request();
            Editor::default()
        });
        let line = editor.read_line(|| lines::expecting(next_event));
        let not_text = Error::new(ErrorKind::InvalidData, "stream did not contain valid UTF-8");
        buffer.push_str(str::from_utf8(&line).or(Err(not_text))?);
        Ok(line.len())
    }

    /// The remaining lines, without their `\n` or `\r\n`.
    pub fn lines(self) -> Lines {
        Lines(self)
    }
}

/// The iterator from [`Stdin::lines`].
#[derive(Debug)]
pub struct Lines(Stdin);

impl Iterator for Lines {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = String::new();
        let read = self.0.read_line(&mut line);
        read.map(|_| line.lines().next().map(String::from)).transpose()
    }
}

fn next_event() -> Event {
    loop {
        // An interrupt after this look wakes the waiters only once the lock is free.
        let waiters = READABLE.waiters();
        if let Some(event) = input::take() {
            return event;
        }
        drop(park_unlocking(waiters, WaitReason::Input, WaitQueue::push));
    }
}

/// The handler of the input devices.
pub(crate) fn on_interrupt(p: Local<'_>) {
    if input::on_interrupt() {
        READABLE.signal(p);
    }
}
