//! Drawing the history, one row of pixels at a time.
//!
//! The screen is a stack of bands. The canvas keeps its row from one step to the next,
//! so a step changes only what differs from the row above.

use super::history::{Bars, COLUMN, Cell, History, PARTS};
use crate::machine::clock::Nanos;
use crate::machine::console::canvas::{BLACK, Canvas, Colour};
use crate::machine::text::clipped;
use crate::sched::{load, processor};
use alloc::vec;
use alloc::vec::Vec;
use arrayvec::ArrayString;
use core::ops::Range;
use gokern_abi::recording::Path;

const WHITE: Colour = 0xffffff;
const GREY: Colour = 0xa0a6b0;
const EMPTY: Colour = 0x14171c;
const GRID: Colour = 0x2c313a;
const CAPTION: Colour = 0xffe08a;
const PROLOGUE: Colour = 0x3ddc84;
const SIGNAL: Colour = 0xff9430;
const DEFERRED: Colour = 0xc58cff;
const QUEUED: Colour = 0x4f83cc;
const LATENCY: Colour = 0x5fd7e8;
const OVERDUE: Colour = 0x9c2f36;

/// A prime number of them, since ids come in batches of 64.
const GOROUTINES: [Colour; 11] = [
    0x4e79a7, 0xe8e8a0, 0xe15759, 0x76b7b2, 0x9a62b3, 0xedc948, 0x3f9a50, 0xff9da7, 0x9c755f,
    0x8cc8ff, 0xd4669f,
];

const MARKS: [(&str, Colour); 4] = [
    ("prologue check", PROLOGUE),
    ("async_preempt", SIGNAL),
    ("deferred", DEFERRED),
    ("pause", WHITE),
];

/// What the top of each level stands for, from the bottom up.
const QUEUE_LEVELS: [&str; 4] = ["1", "4", "16", "64"];
const LATENCY_LEVELS: [&str; 6] = ["100 µs", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];

/// The characters on each side of the timeline.
const GUTTER: usize = 10;

/// The lines of text on the screen.
#[derive(Clone, Copy)]
enum Line {
    Settings,
    Counts,
    Caption,
    OwnKeys,
    ProgramKeys,
}

pub type Text = ArrayString<160>;
/// Indexed by [`Line`].
pub type Texts = [Text; 5];

#[derive(Clone, Copy)]
enum Band {
    Gap,
    Text(Line, Colour),
    /// A heading, then what each colour means.
    Legend(&'static str, &'static [(&'static str, Colour)]),
    Marks(usize),
    Lane(usize),
    QueueLevel(u8),
    LatencyLevel(u8),
}

pub struct Picture {
    canvas: Canvas,
    /// Each with the rows that it covers.
    bands: Vec<(Band, Range<usize>)>,
    /// The band and the row of the next step.
    cursor: (usize, usize),
    /// The column at the left edge, during this frame.
    first_column: u64,
    /// The texts of this frame, and those of the last, which need no drawing.
    texts: Texts,
    drawn: Option<Texts>,
    /// The queue of the lane that is being drawn.
    queued: usize,
}

impl Picture {
    pub fn new(canvas: Canvas) -> Self {
        let line = canvas.face().height;
        let text = |which, colour| (Band::Text(which, colour), line);
        let legend = |heading, keys| {
            [(Band::Gap, line / 2), (Band::Legend(heading, keys), line), (Band::Gap, line / 4)]
        };
        let mut top =
            vec![(Band::Gap, line / 2), text(Line::Settings, WHITE), text(Line::Counts, GREY)];
        top.extend(legend("Each P by goroutine, 2 ms a pixel:", &MARKS));

        let mut bottom = Vec::from(legend("Runnable goroutines that wait for a P", &[]));
        bottom.extend(
            (0..QUEUE_LEVELS.len() as u8).rev().map(|level| (Band::QueueLevel(level), line)),
        );
        bottom.extend(legend(
            "Wake-up latency:",
            &[("ran after", LATENCY), ("a timer is overdue by", OVERDUE)],
        ));
        bottom.extend(
            (0..LATENCY_LEVELS.len() as u8).rev().map(|level| (Band::LatencyLevel(level), line)),
        );
        bottom.extend([(Band::Gap, line), text(Line::Caption, CAPTION), (Band::Gap, line / 2)]);
        bottom.extend([
            text(Line::OwnKeys, GREY),
            text(Line::ProgramKeys, GREY),
            (Band::Gap, line / 2),
        ]);

        let taken: usize = top.iter().chain(&bottom).map(|band| band.1).sum();
        let cores = processor::all().len();
        let each = (canvas.height().saturating_sub(taken) / cores).clamp(2, 11 * line);
        let (marks, gap) = ((each / 4).clamp(1, line), each / 8);
        let lane =
            |p| [(Band::Marks(p), marks), (Band::Lane(p), each - marks - gap), (Band::Gap, gap)];

        let all = top.into_iter().chain((0..cores).flat_map(lane)).chain(bottom);
        let bands: Vec<_> = all
            .scan(0, |y, (band, height)| {
                *y += height;
                Some((band, *y - height..*y))
            })
            .collect();
        let cursor = (bands.len(), 0);
        Self {
            canvas,
            bands,
            cursor,
            first_column: 0,
            texts: Texts::default(),
            drawn: None,
            queued: 0,
        }
    }

    /// Where the timeline lies.
    pub fn timeline(&self) -> Range<usize> {
        let gutter = GUTTER * self.canvas.face().width;
        gutter..self.canvas.width().saturating_sub(gutter)
    }

    pub fn is_drawn(&self) -> bool {
        self.cursor.0 == self.bands.len()
    }

    /// Starts a frame whose timeline ends just before `now`.
    pub fn begin_frame(&mut self, now: Nanos, texts: Texts) {
        self.first_column = (now / COLUMN).wrapping_sub(self.timeline().len() as u64 + 1);
        (self.texts, self.cursor) = (texts, (0, 0));
    }

    /// Draws a row of the frame, or steps over a band.
    pub fn draw_some(&mut self, history: &History) {
        let (index, y) = self.cursor;
        let (band, rows) = self.bands[index].clone();
        if y == rows.len() || self.is_unchanged(band) {
            self.cursor = (index + 1, 0);
            if self.is_drawn() {
                self.drawn = Some(self.texts);
            }
            return;
        }
        if y == 0 {
            self.canvas.clear();
        }
        self.compose(band, y, rows.len(), history);
        self.canvas.show(rows.start + y);
        self.cursor.1 += 1;
    }

    fn is_unchanged(&self, band: Band) -> bool {
        match (band, &self.drawn) {
            (Band::Gap, _) | (Band::Legend(..), Some(_)) => true,
            (Band::Text(line, _), Some(drawn)) => drawn[line as usize] == self.texts[line as usize],
            _ => false,
        }
    }

    /// Makes the canvas row `y` of `band`, given that it is row `y - 1`.
    fn compose(&mut self, band: Band, y: usize, height: usize, history: &History) {
        let (face, timeline, first) = (self.canvas.face(), self.timeline(), self.first_column);
        let column = |x: usize| first.wrapping_add(x as u64);
        match band {
            Band::Gap => {}
            Band::Text(line, colour) => {
                self.canvas.write(face.width, y, &self.texts[line as usize], colour);
            }
            Band::Legend(heading, keys) => {
                let x = self.canvas.write(timeline.start, y, heading, GREY);
                keys.iter().fold(x, |x, &(name, colour)| {
                    let (chip, is_in_chip) =
                        (x + 2 * face.width, (height / 4..height * 3 / 4).contains(&y));
                    self.canvas
                        .fill(chip..chip + face.width, if is_in_chip { colour } else { BLACK });
                    self.canvas.write(chip + 2 * face.width, y, name, colour)
                });
            }
            Band::Marks(p) if y == 0 || y == height / 2 => {
                let (cells, is_low) = (&history.lanes[p].cells, y == height / 2);
                // Two pixels wide.
                let at = |x| mark(cells.get(column(x)), is_low);
                self.canvas.paint(timeline, |x| at(x).or_else(|| at(x + 1)).unwrap_or(BLACK));
            }
            Band::Marks(_) => {}
            Band::Lane(p) => {
                if y == 0 {
                    let cells = &history.lanes[p].cells;
                    self.canvas.paint(timeline.clone(), |x| shade(cells.get(column(x))));
                    self.queued = load::queued_at(&processor::all()[p]);
                }
                self.canvas.fill(0..timeline.start, BLACK);
                self.canvas.fill(timeline.end..self.canvas.width(), BLACK);
                let above_labels = height.checked_sub(face.height).map(|spare| spare / 2);
                if let Some(y) =
                    above_labels.and_then(|rows| y.checked_sub(rows)).filter(|&y| y < face.height)
                {
                    self.label(y, &clipped::<8>(format_args!("P {p}")), WHITE);
                    let queue = clipped::<16>(format_args!(" queue {}", self.queued));
                    self.canvas.write(timeline.end, y, &queue, GREY);
                }
            }
            Band::QueueLevel(level) => {
                self.chart(history, level, y, |bars, part| (bars.queued > part).then_some(QUEUED));
                self.label(y, QUEUE_LEVELS[usize::from(level)], GREY);
            }
            Band::LatencyLevel(level) => {
                self.chart(history, level, y, |bars, part| {
                    (bars.latency > part)
                        .then_some(LATENCY)
                        .or((bars.overdue > part).then_some(OVERDUE))
                });
                self.label(y, LATENCY_LEVELS[usize::from(level)], GREY);
            }
        }
    }

    /// Row `y` of one level of a chart. `bar` colours a column at a height in parts.
    fn chart(
        &mut self,
        history: &History,
        level: u8,
        y: usize,
        bar: impl Fn(Bars, u8) -> Option<Colour>,
    ) {
        let part_at = |y| {
            (level + 1) * PARTS - 1 - (y * usize::from(PARTS) / self.canvas.face().height) as u8
        };
        let (part, first) = (part_at(y), self.first_column);
        if y <= 1 || part != part_at(y - 1) {
            let background = if y == 0 { GRID } else { EMPTY };
            let colour =
                |x| bar(history.bars.get(first.wrapping_add(x as u64)), part).unwrap_or(background);
            self.canvas.paint(self.timeline(), colour);
        }
    }

    /// Row `y` of a text that ends just left of the timeline.
    fn label(&mut self, y: usize, text: &str, colour: Colour) {
        let x = (GUTTER - 1 - text.chars().count()) * self.canvas.face().width;
        self.canvas.write(x, y, text, colour);
    }
}

/// The marks differ in height as well as in colour.
fn mark(cell: Cell, is_low: bool) -> Option<Colour> {
    match cell.preempted_by {
        Some(Path::Signal) => Some(SIGNAL),
        Some(Path::Prologue) if is_low => Some(PROLOGUE),
        Some(Path::Deferred) if is_low => Some(DEFERRED),
        _ => cell.paused.then_some(WHITE),
    }
}

fn shade(cell: Cell) -> Colour {
    match cell {
        Cell { paused: true, .. } => WHITE,
        Cell { goroutine: 0, .. } => EMPTY,
        Cell { goroutine, .. } => GOROUTINES[goroutine as usize % GOROUTINES.len()],
    }
}
