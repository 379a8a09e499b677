//! Text on the firmware's framebuffer.
//!
//! The framebuffer is never read. Each step composes one short line of pixels in RAM
//! and writes it in one piece, which suits write-combining and takes microseconds.

use crate::arch::paging;
use alloc::boxed::Box;
use anstyle_parse::{Parser, Perform};
use bootloader_api::info::{FrameBuffer, FrameBufferInfo};
use core::fmt;
use gokern_abi::font::{Face, glyph_of};
use gokern_structures::text_grid::{BLANK, Run, TextGrid};

/// The letters are the largest that leave this much room, or else the smallest.
const MIN_COLUMNS: usize = 100;
const MIN_ROWS: usize = 43;
const TAB_STOP: usize = 8;

/// The most bytes of pixels that one step draws.
const STEP: usize = 768;
/// The most bytes that one pixel of the font becomes: two pixels of four bytes.
pub(super) const MAX_DOT: usize = size_of::<u64>();

type Line = [u8; STEP + MAX_DOT];

pub struct Screen {
    pixels: &'static mut [u8],
    layout: Layout,
    parser: Parser,
    terminal: Terminal,
    /// The cells being drawn, and the next line of pixels in them.
    drawing: Option<(Run, usize)>,
    line: Line,
    /// Whether a picture is in front. The text goes on changing behind it.
    is_covered: bool,
}

/// Where the cells lie. A margin as wide as one of them surrounds them all.
#[derive(Clone, Copy)]
pub struct Layout {
    pub(super) info: FrameBufferInfo,
    pub(super) face: Face<'static>,
    pub(super) scale: usize,
}

impl Layout {
    fn choose(info: FrameBufferInfo, font: &'static [u8]) -> Option<Self> {
        let scales = 1..=MAX_DOT.checked_div(info.bytes_per_pixel)?;
        let all = || {
            let scaled = |face| scales.clone().map(move |scale| Self { info, face, scale });
            Face::all(font).flat_map(scaled).filter(|layout| layout.rows() * layout.columns() > 0)
        };
        let roomy = all().filter(|it| it.columns() >= MIN_COLUMNS && it.rows() >= MIN_ROWS);
        // Of two that are equally large, the later face is the finer.
        roomy.max_by_key(Self::cell_height).or_else(|| all().min_by_key(Self::cell_height))
    }

    fn cell_width(&self) -> usize {
        self.face.width * self.scale
    }

    fn cell_height(&self) -> usize {
        self.face.height * self.scale
    }

    fn columns(&self) -> usize {
        (self.info.width / self.cell_width()).saturating_sub(2)
    }

    fn rows(&self) -> usize {
        self.info.height.saturating_sub(2 * self.cell_width()) / self.cell_height()
    }

    /// Where line `y` of `run` starts in the framebuffer.
    fn offset(&self, run: &Run, y: usize) -> usize {
        let x = (run.columns.start + 1) * self.cell_width();
        let y = self.cell_width() + run.row * self.cell_height() + y;
        (y * self.info.stride + x) * self.info.bytes_per_pixel
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FrameBufferInfo { width, height, bytes_per_pixel, .. } = self.info;
        let (bits, columns, rows) = (8 * bytes_per_pixel, self.columns(), self.rows());
        write!(f, "{width}x{height} at {bits} bits, {columns}x{rows} characters")
    }
}

impl Screen {
    /// Takes over a framebuffer, which the loader has cleared. Returns `None` without
    /// a `font`, or if the framebuffer makes no sense.
    ///
    /// # Safety
    /// The framebuffer is the loader's, and no other core has started.
    pub unsafe fn new(framebuffer: FrameBuffer, font: &'static [u8]) -> Option<Box<Self>> {
        let (info, pixels) = (framebuffer.info(), framebuffer.into_buffer());
        let fits = info.width <= info.stride
            && info.height * info.stride * info.bytes_per_pixel <= pixels.len();
        let layout = Layout::choose(info, font).filter(|_| fits)?;
        // SAFETY: the loader maps it in small pages, and it holds nothing but pixels.
        unsafe { paging::combine_writes(pixels.as_ptr().addr(), pixels.len()) };
        Some(Box::new(Self {
            pixels,
            layout,
            parser: Parser::default(),
            terminal: Terminal(TextGrid::new(layout.columns(), layout.rows(), glyph_of('_'))),
            drawing: None,
            line: [0; _],
            is_covered: false,
        }))
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Takes a byte of UTF-8. Escape sequences are dropped.
    pub fn write(&mut self, byte: u8) {
        self.parser.advance(&mut self.terminal, byte);
    }

    /// Keeps what has been written at the top of the screen.
    pub fn fix_heading(&mut self) {
        self.terminal.0.fix_rows_above();
    }

    /// Stops drawing text, and lets [`Self::put_row`] draw.
    pub(super) fn cover(&mut self) -> Layout {
        (self.is_covered, self.drawing) = (true, None);
        self.layout
    }

    pub(super) fn put_row(&mut self, y: usize, row: &[u8]) {
        if self.is_covered {
            let start = y * self.layout.info.stride * self.layout.info.bytes_per_pixel;
            self.pixels[start..][..row.len()].copy_from_slice(row);
            paging::flush_combined_writes();
        }
    }

    /// Draws all the text again, on a screen that has been made black.
    pub(super) fn uncover(&mut self) {
        self.is_covered = false;
        self.terminal.0.forget_shown();
    }

    /// Takes away the picture, if there is one, in one long step.
    pub fn reveal_text(&mut self) {
        if self.is_covered {
            self.pixels.fill(0);
            self.uncover();
        }
    }

    /// Starts a text that must not scroll its own first line away.
    pub fn begin_report(&mut self) {
        self.reveal_text();
        self.parser = Parser::default();
        let grid = &mut self.terminal.0;
        if grid.column() != 0 {
            grid.new_line();
        }
        grid.keep_row_in_sight();
    }

    pub fn is_drawn(&self) -> bool {
        self.is_covered || self.drawing.is_none() && self.terminal.0.is_shown()
    }

    /// Takes one step toward [`Self::is_drawn`].
    pub fn draw_some(&mut self) {
        if self.is_covered {
            return;
        }
        let (layout, grid) = (&self.layout, &mut self.terminal.0);
        let dot = layout.scale * layout.info.bytes_per_pixel;
        let Some((run, y)) = &mut self.drawing else {
            self.drawing = grid.take_change(STEP / (dot * layout.face.width)).map(|run| (run, 0));
            return;
        };
        if *y % layout.scale == 0 {
            compose(&mut self.line, layout.face, grid.glyphs(run), *y / layout.scale, dot);
        }
        let len = run.columns.len() * layout.face.width * dot;
        self.pixels[layout.offset(run, *y)..][..len].copy_from_slice(&self.line[..len]);
        paging::flush_combined_writes();
        *y += 1;
        if *y == layout.cell_height() {
            self.drawing = None;
        }
    }
}

/// Fills `line` with row `y` of `glyphs`, `dot` bytes for each pixel of the font.
/// Grey has all its bytes equal, whatever their number and order.
fn compose(line: &mut Line, face: Face<'_>, glyphs: &[u8], y: usize, dot: usize) {
    let mut at = 0;
    for &glyph in glyphs {
        for &brightness in face.row(glyph, y) {
            // One store, whose excess the next overwrites.
            let grey = u64::from(brightness) * (u64::MAX / 0xff);
            line[at.min(STEP)..][..MAX_DOT].copy_from_slice(&grey.to_ne_bytes());
            at += dot;
        }
    }
}

/// What each character does to the grid.
struct Terminal(TextGrid);

impl Perform for Terminal {
    fn print(&mut self, character: char) {
        self.0.put(glyph_of(character));
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => self.0.new_line(),
            b'\r' => self.0.carriage_return(),
            b'\x08' => self.0.back(),
            b'\t' => (self.0.column() % TAB_STOP..TAB_STOP).for_each(|_| self.0.put(BLANK)),
            _ => {}
        }
    }
}
