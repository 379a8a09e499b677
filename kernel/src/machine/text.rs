//! Formatting where nothing may allocate.

use arrayvec::ArrayString;
use core::fmt::{self, Display, Write};

/// As much of `text` as fits in `N` bytes.
pub fn clipped<const N: usize>(text: impl Display) -> ArrayString<N> {
    struct Clipped<const N: usize>(ArrayString<N>);

    impl<const N: usize> Write for Clipped<N> {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            let len = piece.floor_char_boundary(self.0.remaining_capacity());
            self.0.push_str(&piece[..len]);
            if len == piece.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }

    let mut clipped = Clipped(ArrayString::new());
    _ = write!(clipped, "{text}");
    clipped.0
}
