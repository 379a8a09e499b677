//! What the command hands to the kernel beside the program, as the ramdisk.
//!
//! The format is a run of sections, each a 32-bit length and that many bytes,
//! padded to four. A bundle is read only by the kernel it was made with.

use crate::safe_points::UnsafeRange;
use crate::symbols::Symbols;
use alloc::string::String;
use alloc::vec::Vec;
use bytemuck::{cast_slice, try_cast_slice};

/// A program's tables and settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bundle<'a> {
    /// Whether `gokern` reads the serial port, and so expects it framed.
    pub hosted: bool,
    /// In the format of [`crate::font`]. If it is empty, the screen is left alone.
    pub font: &'a [u8],
    /// `NAME=VALUE` entries.
    pub env: Strings<'a>,
    /// The program's name, then its arguments.
    pub args: Strings<'a>,
    /// The safe-point table.
    pub unsafe_ranges: &'a [UnsafeRange],
    /// The symbols for backtraces.
    pub symbols: Symbols<'a>,
}

/// A list of strings, each ended by a NUL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strings<'a>(pub &'a str);

impl<'a> Strings<'a> {
    /// Encodes `items`, which hold no NUL.
    pub fn join<S: AsRef<str>>(items: &[S]) -> String {
        items.iter().flat_map(|item| [item.as_ref(), "\0"]).collect()
    }

    /// The strings, in order.
    pub fn iter(self) -> core::str::SplitTerminator<'a, char> {
        self.0.split_terminator('\0')
    }

    /// The value of the last `NAME=VALUE` entry with this name.
    pub fn value_of(self, name: &str) -> Option<&'a str> {
        self.iter().rev().find_map(|entry| {
            entry.split_once('=').filter(|pair| pair.0 == name).map(|pair| pair.1)
        })
    }
}

impl<'a> Bundle<'a> {
    /// No tables and no settings.
    pub const EMPTY: Self = Self {
        hosted: false,
        font: &[],
        env: Strings(""),
        args: Strings(""),
        unsafe_ranges: &[],
        symbols: Symbols { rows: &[], frames: &[], names: "" },
    };

    /// The bytes of the ramdisk.
    pub fn encode(&self) -> Vec<u8> {
        let sections: [&[u8]; _] = [
            &[self.hosted.into()],
            self.font,
            self.env.0.as_bytes(),
            self.args.0.as_bytes(),
            cast_slice(self.unsafe_ranges),
            cast_slice(self.symbols.rows),
            cast_slice(self.symbols.frames),
            self.symbols.names.as_bytes(),
        ];
        let mut bytes = Vec::new();
        for section in sections {
            bytes.extend((section.len() as u32).to_le_bytes());
            bytes.extend(section);
            bytes.resize(bytes.len().next_multiple_of(4), 0);
        }
        bytes
    }

    /// Reads a ramdisk, which must be aligned to four bytes, without allocating.
    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        let mut section = || {
            let (len, rest) = bytes.split_first_chunk()?;
            let len = u32::from_le_bytes(*len) as usize;
            bytes = rest.get(len.next_multiple_of(4)..)?;
            rest.get(..len)
        };
        Some(Self {
            hosted: section()? == [1],
            font: section()?,
            env: Strings(str::from_utf8(section()?).ok()?),
            args: Strings(str::from_utf8(section()?).ok()?),
            unsafe_ranges: try_cast_slice(section()?).ok()?,
            symbols: Symbols {
                rows: try_cast_slice(section()?).ok()?,
                frames: try_cast_slice(section()?).ok()?,
                names: str::from_utf8(section()?).ok()?,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::IMAGE_BASE;
    use crate::symbols::NO_FRAME;

    #[test]
    fn a_bundle_reads_back_whole_or_not_at_all() {
        let args = Strings::join(&["program", "", "two words"]);
        let bundle = Bundle {
            hosted: true,
            font: &[7, 16, 0],
            env: Strings("A=1\0B=x=y\0A=2\0"),
            args: Strings(&args),
            unsafe_ranges: &[[1, 2, 0]],
            symbols: Symbols {
                rows: &[[16, 1], [32, NO_FRAME]],
                frames: &[[0, 12, 3, NO_FRAME], [6, 12, 9, 0]],
                names: "outer\0inner\0a.rs\0",
            },
        };
        let words: Vec<u32> = bundle.encode().chunks(4).map(bytemuck::pod_read_unaligned).collect();
        let bytes: &[u8] = cast_slice(&words);
        let read = Bundle::decode(bytes).unwrap();
        assert_eq!(read, bundle);
        assert!(read.args.iter().eq(["program", "", "two words"]));
        assert_eq!(read.env.value_of("A"), Some("2"));
        assert_eq!(read.env.value_of("B"), Some("x=y"));
        assert_eq!(read.env.value_of("B=x"), None);
        let places = read.symbols.places(IMAGE_BASE + 20).map(|at| (at.function, at.line));
        assert!(places.eq([("inner", 9), ("outer", 3)]));
        assert_eq!(read.symbols.function(IMAGE_BASE + 32), "?");
        for len in 0..bytes.len() {
            assert_eq!(Bundle::decode(&bytes[..len]), None);
        }
    }
}
