//! The screen's font. It travels in the bundle, so that a run without a screen does
//! not wait for the loader to read it.
//!
//! The format is a run of faces: a width, a height, then each of [`characters`] row
//! by row, as one byte of brightness for each pixel.

/// The characters that have a glyph, in order. The last stands for all others.
pub fn characters() -> impl Iterator<Item = char> {
    (' '..='~').chain('\u{a0}'..='\u{ff}').chain([char::REPLACEMENT_CHARACTER])
}

const GLYPHS: usize = 192;

/// The place of `character` among [`characters`]. That of a space is zero.
pub const fn glyph_of(character: char) -> u8 {
    match character {
        ' '..='~' => character as u8 - b' ',
        '\u{a0}'..='\u{ff}' => character as u8 - 0xa0 + glyph_of('~') + 1,
        _ => GLYPHS as u8 - 1,
    }
}

/// The font at one size.
#[derive(Clone, Copy)]
pub struct Face<'a> {
    /// Of every glyph, in pixels.
    pub width: usize,
    /// Of every glyph, in pixels, the space between lines included.
    pub height: usize,
    pixels: &'a [u8],
}

impl<'a> Face<'a> {
    /// The faces in an encoded `font`.
    pub fn all(mut font: &'a [u8]) -> impl Iterator<Item = Self> {
        core::iter::from_fn(move || {
            let (width, height) = (*font.split_off_first()?, *font.split_off_first()?);
            let (width, height) = (usize::from(width), usize::from(height));
            Some(Self { width, height, pixels: font.split_off(..GLYPHS * width * height)? })
        })
    }

    /// Row `y` of `glyph`.
    #[inline]
    pub fn row(&self, glyph: u8, y: usize) -> &'a [u8] {
        &self.pixels[(usize::from(glyph) * self.height + y) * self.width..][..self.width]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glyphs_are_numbered_in_the_order_of_the_characters() {
        assert!(characters().map(|character| usize::from(glyph_of(character))).eq(0..GLYPHS));
        assert_eq!(glyph_of('語'), glyph_of(char::REPLACEMENT_CHARACTER));
    }
}
