//! Making lines of input, with the editing that a terminal driver gives a typist.

use crate::machine::console;
use crate::machine::input::Event;
use alloc::vec::Vec;
use anstyle_parse::{Parser, Perform};

const CTRL_D: u8 = 0x04;
const BACKSPACE: u8 = 0x08;
const CTRL_U: u8 = 0x15;
/// What most terminals send for the backspace key.
const DELETE: char = '\x7f';

/// What lasts from one line to the next.
#[derive(Default)]
pub struct Editor {
    /// Joins UTF-8, and drops the sequences that arrow keys send.
    parser: Parser,
    was_carriage_return: bool,
}

#[derive(Default)]
struct Line {
    bytes: Vec<u8>,
    is_complete: bool,
}

impl Editor {
    /// Takes events up to the end of a line or of the input.
    pub fn read_line(&mut self, mut next: impl FnMut() -> Event) -> Vec<u8> {
        let mut line = Line::default();
        while !line.is_complete {
            match next() {
                Event::Piped(byte) => {
                    line.bytes.push(byte);
                    line.is_complete = byte == b'\n';
                }
                Event::Typed(byte) => {
                    // Enter is CR, LF or both, depending on the terminal.
                    if !(self.was_carriage_return && byte == b'\n') {
                        self.parser.advance(&mut line, byte);
                    }
                    self.was_carriage_return = byte == b'\r';
                }
                Event::End => break,
            }
        }
        line.bytes
    }
}

impl Line {
    fn append(&mut self, character: char) {
        let start = self.bytes.len();
        self.bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
        console::show(&self.bytes[start..]);
    }

    /// Takes back the last character, and returns whether there was one.
    fn erase(&mut self) -> bool {
        let starts_character = |byte: &u8| byte & 0xc0 != 0x80;
        let Some(start) = self.bytes.iter().rposition(starts_character) else { return false };
        self.bytes.truncate(start);
        console::show(b"\x08 \x08");
        true
    }
}

impl Perform for Line {
    fn print(&mut self, character: char) {
        if character == DELETE { self.execute(BACKSPACE) } else { self.append(character) }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' | b'\n' => {
                self.append('\n');
                self.is_complete = true;
            }
            b'\t' => {
                // Shown one cell wide, so that erasing it is like erasing any other.
                self.bytes.push(control);
                console::show(b" ");
            }
            CTRL_D => self.is_complete = self.bytes.is_empty(),
            BACKSPACE => _ = self.erase(),
            CTRL_U => while self.erase() {},
            _ => {}
        }
    }
}
