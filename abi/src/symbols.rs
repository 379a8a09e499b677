//! The compact table from which the kernel prints functions, files and lines.

use crate::image_offset;

/// The index that stands for no frame.
pub const NO_FRAME: u32 = u32::MAX;

/// An image offset, and the innermost frame from there to the next row.
pub type Row = [u32; 2];

/// Function and file (offsets into the names), line, and the frame that this one
/// is inlined into.
pub type Frame = [u32; 4];

/// A program's symbols.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Symbols<'a> {
    /// Sorted by offset.
    pub rows: &'a [Row],
    /// Shared between rows.
    pub frames: &'a [Frame],
    /// Names, each ended by a NUL.
    pub names: &'a str,
}

/// A place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    /// The demangled function name.
    pub function: &'a str,
    /// Empty where there is no debug information.
    pub file: &'a str,
    /// Zero where unknown.
    pub line: u32,
}

impl<'a> Symbols<'a> {
    /// The places of the instruction at `pc`, from the innermost inlined function
    /// to the one that has a symbol.
    pub fn places(self, pc: u64) -> impl Iterator<Item = Place<'a>> {
        let row = image_offset(pc)
            .and_then(|pc| self.rows[..self.rows.partition_point(|row| row[0] <= pc)].last());
        let frame = move |index: u32| self.frames.get(index as usize);
        let innermost = row.and_then(|row| frame(row[1]));
        core::iter::successors(innermost, move |inlined| frame(inlined[3])).map(
            move |&[function, file, line, _]| Place {
                function: self.name(function),
                file: self.name(file),
                line,
            },
        )
    }

    /// The function whose own code holds `pc`.
    pub fn function(self, pc: u64) -> &'a str {
        self.places(pc).last().map_or("?", |place| place.function)
    }

    /// The name at `offset`.
    fn name(self, offset: u32) -> &'a str {
        self.names[offset as usize..].split('\0').next().unwrap_or_default()
    }
}
