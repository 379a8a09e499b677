//! The screen as rows of coloured pixels, for a picture that covers the text.

use super::screen::{Layout, MAX_DOT};
use alloc::vec::Vec;
use bootloader_api::info::PixelFormat;
use core::ops::Range;
use gokern_abi::font::{Face, glyph_of};

/// `0xRRGGBB`.
pub type Colour = u32;

pub const BLACK: Colour = 0;

/// One row of pixels, which is changed in RAM and then shown at any height. A pixel is
/// as large as the font's. Dropping it brings the text back.
pub struct Canvas {
    layout: Layout,
    row: Vec<u8>,
}

impl Canvas {
    /// Covers the screen, if there is one, and leaves it black.
    pub fn cover() -> Option<Self> {
        let layout = super::with_screen(|screen| screen.cover())?;
        let canvas = Self {
            layout,
            row: alloc::vec![0; layout.info.width * layout.info.bytes_per_pixel + MAX_DOT],
        };
        (0..canvas.height()).for_each(|y| canvas.show(y));
        Some(canvas)
    }

    pub fn width(&self) -> usize {
        self.layout.info.width / self.layout.scale
    }

    pub fn height(&self) -> usize {
        self.layout.info.height / self.layout.scale
    }

    pub fn face(&self) -> Face<'static> {
        self.layout.face
    }

    /// Makes the row black.
    pub fn clear(&mut self) {
        self.row.fill(0);
    }

    /// Sets the pixels of `span` that are on the screen.
    pub fn fill(&mut self, span: Range<usize>, colour: Colour) {
        self.paint(span, |_| colour);
    }

    /// Sets each pixel of `span` to what `colour` says of its place in the span.
    #[inline]
    pub fn paint(&mut self, span: Range<usize>, mut colour: impl FnMut(usize) -> Colour) {
        let (info, scale) = (self.layout.info, self.layout.scale);
        let dot = scale * info.bytes_per_pixel;
        let end = span.end.min(self.width());
        let pixels = (0..scale).map(|nth| 1 << (8 * nth * info.bytes_per_pixel)).sum::<u64>();
        // Each dot is one store, whose excess the next overwrites. The last one's is undone.
        let beyond: [u8; MAX_DOT] =
            *self.row[end * dot..].first_chunk().expect("the row has room to spare");
        for x in 0..end.saturating_sub(span.start) {
            let colour = colour(x);
            let pixel = match info.pixel_format {
                PixelFormat::Bgr if info.bytes_per_pixel >= 3 => colour,
                PixelFormat::Rgb if info.bytes_per_pixel >= 3 => colour.swap_bytes() >> 8,
                _ => grey(colour, info.bytes_per_pixel),
            };
            self.row[(span.start + x) * dot..][..MAX_DOT]
                .copy_from_slice(&(u64::from(pixel) * pixels).to_le_bytes());
        }
        self.row[end * dot..][..MAX_DOT].copy_from_slice(&beyond);
    }

    /// Sets row `y` of `text`, from `x` on. Returns where the text ends.
    pub fn write(&mut self, x: usize, y: usize, text: &str, colour: Colour) -> usize {
        let face = self.face();
        let dimmed = |brightness: u8| {
            let scaled =
                |channels: u32| ((colour & channels) * (u32::from(brightness) + 1)) >> 8 & channels;
            scaled(0xff00ff) | scaled(0x00ff00)
        };
        text.chars().fold(x, |x, character| {
            let row = face.row(glyph_of(character), y);
            self.paint(x..x + face.width, |x| dimmed(row[x]));
            x + face.width
        })
    }

    /// Puts the row on the screen at height `y`, if that is on it.
    pub fn show(&self, y: usize) {
        let scale = self.layout.scale;
        for y in (y * scale..(y + 1) * scale).take_while(|&y| y < self.layout.info.height) {
            super::with_screen(|screen| screen.put_row(y, &self.row[..self.row.len() - MAX_DOT]));
        }
    }
}

impl Drop for Canvas {
    fn drop(&mut self) {
        self.clear();
        (0..self.height()).for_each(|y| self.show(y));
        super::with_screen(|screen| screen.uncover());
        // Whoever sends a message draws what is outstanding.
        super::show(b"");
    }
}

/// For a screen whose channels are unknown: a pixel with all its bytes equal.
#[cold]
fn grey(colour: Colour, bytes: usize) -> u32 {
    let brightness = colour.to_le_bytes().into_iter().max().unwrap_or(0);
    u32::from_le_bytes([brightness; 4]) >> (8 * 4usize.saturating_sub(bytes))
}
