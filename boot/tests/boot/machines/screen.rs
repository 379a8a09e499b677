//! Reading text from a screen dump, by matching every pixel with the font.

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};
use std::collections::HashMap;

/// Stands for a cell that is no character.
pub const UNREADABLE: char = '\u{2593}';

/// A size of the font, and how many times it is enlarged.
pub type Letters = (RasterHeight, usize);

pub const SMALL: Letters = (RasterHeight::Size16, 1);

pub struct Picture {
    pub width: usize,
    pub height: usize,
    pixels: Vec<[u8; 3]>,
}

impl Picture {
    /// From the PPM file that QEMU writes.
    pub fn parse(file: &[u8]) -> Self {
        let mut parts = file.splitn(5, u8::is_ascii_whitespace).skip(1);
        let mut number = || str::from_utf8(parts.next().unwrap()).unwrap().parse().unwrap();
        let (width, height, _brightest) = (number(), number(), number());
        Self { width, height, pixels: parts.next().unwrap().as_chunks().0.to_vec() }
    }

    /// How many pixels have this colour.
    pub fn count(&self, colour: [u8; 3]) -> usize {
        self.pixels.iter().filter(|&&pixel| pixel == colour).count()
    }

    pub fn text(&self, (size, scale): Letters) -> String {
        let glyph = |character| Some(get_raster(character, FontWeight::Regular, size)?.pixels());
        // Some letters look the same as an earlier one, which must win.
        let characters: HashMap<_, _> = (' '..='\u{ff}')
            .chain(['\u{fffd}'])
            .rev()
            .filter_map(|it| Some((glyph(it)?, it)))
            .collect();
        let width = get_raster_width(FontWeight::Regular, size) * scale;
        let height = size.val() * scale;
        let read = |left: usize, top: usize| {
            let at = |x: usize, y: usize| self.pixels[(top + y) * self.width + left + x];
            let places = || (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
            let is_even_grey = |(x, y)| at(x, y) == [at(x - x % scale, y - y % scale)[0]; 3];
            let dots = places().filter(|(x, y)| x % scale == 0 && y % scale == 0);
            let dots: Vec<u8> = dots.map(|(x, y)| at(x, y)[0]).collect();
            *characters.get(&*dots).filter(|_| places().all(is_even_grey)).unwrap_or(&UNREADABLE)
        };
        // The margin is one cell's width.
        let row = |top| {
            let cells = (1..self.width / width - 1).map(|column| read(column * width, top));
            cells.collect::<String>().trim_end().to_owned() + "\n"
        };
        (width..(self.height + 1).saturating_sub(width + height)).step_by(height).map(row).collect()
    }
}
