//! A PS/2 keyboard with the US layout, behind an i8042 controller.

use crate::machine::clock::{self, MILLISECOND, Nanos};
use pc_keyboard::layouts::Us104Key;
use pc_keyboard::{DecodedKey, HandleControl, PS2Keyboard, ScancodeSet1};
use x86_64::instructions::port::Port;

pub const IRQ: u8 = 1;

/// What Ctrl-\ types, here and on a terminal.
pub const QUIT: u8 = 0x1c;

const DATA: u16 = 0x60;
/// Reads as the status.
const COMMAND: u16 = 0x64;

const OUTPUT_FULL: u8 = 1 << 0;
const INPUT_FULL: u8 = 1 << 1;
const FROM_MOUSE: u8 = 1 << 5;
/// What a port reads as when nothing answers.
const FLOATING: u8 = 0xff;

const READ_SETTINGS: u8 = 0x20;
const WRITE_SETTINGS: u8 = 0x60;
const DISABLE_MOUSE: u8 = 0xa7;
const DISABLE_KEYBOARD: u8 = 0xad;
/// To the keyboard itself. Its reply is not a key, so the decoder drops it.
const ENABLE_SCANNING: u8 = 0xf4;

const KEYBOARD_INTERRUPT: u8 = 1 << 0;
const MOUSE_INTERRUPT: u8 = 1 << 1;
const KEYBOARD_DISABLED: u8 = 1 << 4;
const TRANSLATE_TO_SET_1: u8 = 1 << 6;

/// More than a controller and its keyboard hold between them.
const MOST_BUFFERED: usize = 32;
const PATIENCE: Nanos = 50 * MILLISECOND;

pub struct Keyboard(PS2Keyboard<Us104Key, ScancodeSet1>);

impl Keyboard {
    /// Has the controller interrupt for each key. Returns `None` if it does not answer.
    pub fn open() -> Option<Self> {
        if read(COMMAND) == FLOATING {
            return None;
        }
        write(COMMAND, DISABLE_KEYBOARD)?;
        write(COMMAND, DISABLE_MOUSE)?;
        // What is left in it would be mistaken for the settings.
        for _ in (0..MOST_BUFFERED).take_while(|_| has_output()) {
            read(DATA);
        }
        write(COMMAND, READ_SETTINGS)?;
        let settings = clock::spin_until(PATIENCE, has_output).then(|| read(DATA))?;
        let settings = settings & !(KEYBOARD_DISABLED | MOUSE_INTERRUPT);
        write(COMMAND, WRITE_SETTINGS)?;
        write(DATA, settings | KEYBOARD_INTERRUPT | TRANSLATE_TO_SET_1)?;
        write(DATA, ENABLE_SCANNING)?;
        let control = HandleControl::MapLettersToUnicode;
        Some(Self(PS2Keyboard::new(ScancodeSet1::new(), Us104Key, control)))
    }

    /// Takes the byte that an interrupt announced, and returns the ASCII that it typed.
    pub fn receive(&mut self) -> Option<u8> {
        let status = read(COMMAND);
        let code = (status & OUTPUT_FULL != 0).then(|| read(DATA));
        let event = self.0.add_byte(code.filter(|_| status & FROM_MOUSE == 0)?).ok()??;
        match self.0.process_keyevent(event)? {
            DecodedKey::Unicode('\\') if self.0.get_modifiers().is_ctrl() => Some(QUIT),
            DecodedKey::Unicode(character) => character.try_into().ok().filter(u8::is_ascii),
            DecodedKey::RawKey(_) => None,
        }
    }
}

fn has_output() -> bool {
    read(COMMAND) & OUTPUT_FULL != 0
}

fn read(port: u16) -> u8 {
    // SAFETY: both ports are the controller's or nobody's.
    unsafe { Port::new(port).read() }
}

fn write(port: u16, byte: u8) -> Option<()> {
    let has_room = clock::spin_until(PATIENCE, || read(COMMAND) & INPUT_FULL == 0);
    // SAFETY: as in `read`, and no command in this file touches A20 or the reset line.
    has_room.then(|| unsafe { Port::new(port).write(byte) })
}
