//! The text on a screen: what it should show, and what it shows now.
//!
//! Writing only changes the first, and scrolling moves no text. Whoever draws takes
//! the differences a run at a time, so every call is short, and none allocates.

use alloc::vec::Vec;
use core::ops::Range;

/// The glyph of an empty cell.
pub const BLANK: u8 = 0;

/// Scrolling redraws every row, so it makes room for this share of them at once.
const SCROLLS_PER_SCREEN: usize = 6;

/// Rows of glyphs, and a cursor.
pub struct TextGrid {
    columns: usize,
    /// Each row is blank past its end, and has the capacity for all columns.
    wanted: Vec<Vec<u8>>,
    shown: Vec<Vec<u8>>,
    /// Outside these rows, `shown` is up to date.
    stale: Range<usize>,
    /// May be one past the last row, once scrolling has stopped.
    row: usize,
    /// May be one past the last column: a row wraps only when more text comes.
    column: usize,
    cursor_glyph: u8,
    /// The rows above this one never scroll.
    top: usize,
    /// How many more rows may scroll away.
    may_scroll: usize,
}

/// Adjacent cells of one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// From the top.
    pub row: usize,
    /// From the left.
    pub columns: Range<usize>,
}

impl TextGrid {
    /// The grid of a blank screen.
    pub fn new(columns: usize, rows: usize, cursor_glyph: u8) -> Self {
        let blank = || (0..rows).map(|_| Vec::with_capacity(columns)).collect();
        Self {
            columns,
            wanted: blank(),
            shown: blank(),
            stale: 0..0,
            row: 0,
            column: 0,
            cursor_glyph,
            top: 0,
            may_scroll: usize::MAX,
        }
    }

    /// The cursor's column.
    pub fn column(&self) -> usize {
        self.column
    }

    /// Writes at the cursor, and moves it on.
    pub fn put(&mut self, glyph: u8) {
        if self.column == self.columns {
            self.new_line();
        }
        if let Some(row) = self.wanted.get_mut(self.row) {
            set(row, self.column, glyph);
        }
        self.move_to(self.row, self.column + 1);
    }

    /// Moves to the start of this row.
    pub fn carriage_return(&mut self) {
        self.move_to(self.row, 0);
    }

    /// Moves back one cell, to the row above if need be.
    pub fn back(&mut self) {
        if self.column > 0 {
            self.move_to(self.row, self.column - 1);
        } else if self.row > self.top {
            self.move_to(self.row - 1, self.columns - 1);
        }
    }

    /// Moves to the start of the next row.
    pub fn new_line(&mut self) {
        let rows = self.wanted.len();
        self.move_to((self.row + 1).min(rows), 0);
        if self.row == rows && self.may_scroll > 0 {
            let count = (rows - self.top).div_ceil(SCROLLS_PER_SCREEN).min(self.may_scroll);
            self.wanted[self.top..].rotate_left(count);
            self.wanted[rows - count..].iter_mut().for_each(Vec::clear);
            self.may_scroll -= count;
            self.row -= count;
            self.stale = self.stale.start.min(self.top)..rows;
        }
    }

    /// Keeps the rows above the cursor where they are, up to half of the screen.
    pub fn fix_rows_above(&mut self) {
        self.top = self.row.min(self.wanted.len() / 2);
    }

    /// Keeps the cursor's row on the screen. Text that then finds no room is dropped.
    pub fn keep_row_in_sight(&mut self) {
        self.may_scroll = self.row - self.top;
    }

    /// Takes the screen to be blank, so that all the text is a change.
    pub fn forget_shown(&mut self) {
        self.shown.iter_mut().for_each(Vec::clear);
        self.stale = 0..self.shown.len();
    }

    /// Whether every change has been taken.
    pub fn is_shown(&self) -> bool {
        self.stale.is_empty()
    }

    /// Looks at one row, and returns up to `limit` cells that the caller must draw.
    pub fn take_change(&mut self, limit: usize) -> Option<Run> {
        let row = self.stale.clone().next()?;
        let (wanted, shown) = (&self.wanted[row], &mut self.shown[row]);
        let cursor = (row == self.row).then_some(self.column);
        let wanted_at = |column| match get(wanted, column) {
            BLANK if cursor == Some(column) => self.cursor_glyph,
            glyph => glyph,
        };
        let used = wanted.len().max(shown.len()).max(cursor.map_or(0, |column| column + 1));
        let used = used.min(self.columns);
        let differs = |&column: &usize| wanted_at(column) != get(shown, column);
        let Some(first) = (0..used).find(differs) else {
            self.stale.start += 1;
            return None;
        };
        let last = (first..used.min(first + limit)).rfind(differs)?;
        (first..=last).for_each(|column| set(shown, column, wanted_at(column)));
        Some(Run { row, columns: first..last + 1 })
    }

    /// The glyphs of the latest change.
    pub fn glyphs(&self, run: &Run) -> &[u8] {
        &self.shown[run.row][run.columns.clone()]
    }

    fn move_to(&mut self, row: usize, column: usize) {
        let stale = if self.stale.is_empty() { row..row } else { self.stale.clone() };
        let end = stale.end.max(row.max(self.row) + 1).min(self.wanted.len());
        self.stale = stale.start.min(row).min(self.row)..end;
        (self.row, self.column) = (row, column);
    }
}

fn get(row: &[u8], column: usize) -> u8 {
    row.get(column).copied().unwrap_or(BLANK)
}

fn set(row: &mut Vec<u8>, column: usize, glyph: u8) {
    if row.len() <= column {
        row.resize(column + 1, BLANK);
    }
    row[column] = glyph;
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Screen {
        grid: TextGrid,
        cells: Vec<Vec<u8>>,
        cells_drawn: usize,
    }

    impl Screen {
        fn new(columns: usize, rows: usize) -> Self {
            let cells = vec![vec![BLANK; columns]; rows];
            Self { grid: TextGrid::new(columns, rows, b'_'), cells, cells_drawn: 0 }
        }

        fn write(&mut self, text: &str) {
            text.bytes().for_each(|byte| match byte {
                b'\n' => self.grid.new_line(),
                b'\r' => self.grid.carriage_return(),
                b'<' => self.grid.back(),
                glyph => self.grid.put(glyph),
            });
        }

        fn draw_some(&mut self) {
            if let Some(run) = self.grid.take_change(3) {
                self.cells_drawn += run.columns.len();
                self.cells[run.row][run.columns.clone()].copy_from_slice(self.grid.glyphs(&run));
            }
        }

        fn read(&mut self) -> String {
            while !self.grid.is_shown() {
                self.draw_some();
            }
            let row = |cells: &Vec<u8>| String::from_utf8_lossy(cells).replace('\0', "");
            self.cells.iter().map(row).collect::<Vec<_>>().join("|")
        }
    }

    #[test]
    fn text_wraps_and_scrolls_beneath_the_fixed_rows() {
        let mut screen = Screen::new(4, 4);
        screen.write("head\n");
        screen.grid.fix_rows_above();
        screen.write("abcdef<<<X");
        assert_eq!(screen.read(), "head|abcX|ef|");
        screen.write("\n\none\ntwo");
        assert_eq!(screen.read(), "head|ef|one|two_");
    }

    #[test]
    fn a_row_kept_in_sight_stops_at_the_top() {
        let mut screen = Screen::new(8, 3);
        screen.write("old\nold\n");
        screen.grid.keep_row_in_sight();
        screen.write("panic\n1\n2\n3\n4\n");
        assert_eq!(screen.read(), "panic|1|2");
    }

    #[test]
    fn a_line_costs_a_few_rows_of_drawing_not_a_screenful() {
        let mut screen = Screen::new(20, 48);
        for line in 0..1000 {
            screen.write(&format!(
                "{}\n",
                char::from(b'a' + (line % 23) as u8).to_string().repeat(20)
            ));
            screen.read();
        }
        assert!(
            screen.cells_drawn < 1000 * 20 * (SCROLLS_PER_SCREEN + 2),
            "{}",
            screen.cells_drawn
        );
    }

    #[test]
    fn when_drawing_happens_makes_no_difference() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let (mut eager, mut lazy) = (Screen::new(7, 9), Screen::new(7, 9));
            for _ in 0..random.usize(..200) {
                let text = random.choice(["a", "bc", "defghijk", "\n", "\r", "<"]).unwrap();
                eager.write(text);
                lazy.write(text);
                (0..random.usize(..6)).for_each(|_| eager.draw_some());
            }
            assert_eq!(eager.read(), lazy.read());
        }
    }
}
