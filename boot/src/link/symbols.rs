//! Boils DWARF down to the table from which the kernel prints backtraces.

use super::functions::Function;
use super::names::without_type_arguments;
use crate::paths;
use addr2line::Loader;
use anyhow::{Result, anyhow};
use gokern_abi::IMAGE_BASE;
use gokern_abi::symbols::{Frame, NO_FRAME, Row, Symbols};
use indexmap::IndexSet;
use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct SymbolTable {
    rows: Vec<Row>,
    frames: Vec<Frame>,
    names: String,
}

impl SymbolTable {
    pub fn read(elf: &Path, functions: &[Function]) -> Result<Self> {
        let unreadable =
            |error| anyhow!("cannot read the debug information of {}: {error}", elf.display());
        let dwarf = Loader::new(elf).map_err(unreadable)?;
        let mut builder =
            Builder { directory: paths::get_current_directory()?, ..Builder::default() };
        functions
            .iter()
            .try_for_each(|function| builder.add(function, &dwarf))
            .map_err(unreadable)?;
        Ok(Self {
            rows: builder.rows,
            frames: builder.frames.into_iter().collect(),
            names: builder.names,
        })
    }

    pub fn view(&self) -> Symbols<'_> {
        Symbols { rows: &self.rows, frames: &self.frames, names: &self.names }
    }
}

#[derive(Default)]
struct Builder {
    rows: Vec<Row>,
    frames: IndexSet<Frame>,
    names: String,
    offsets: HashMap<String, u32>,
    /// The same, by the names that the debug information has.
    tidied: HashMap<String, u32>,
    /// Files are named from here.
    directory: PathBuf,
}

impl Builder {
    fn add(&mut self, function: &Function, dwarf: &Loader) -> Result<(), Box<dyn Error>> {
        let lines = dwarf.find_location_range(function.address, function.end())?;
        let starts: Vec<u64> =
            lines.map(|(start, ..)| start).filter(|&start| start >= function.address).collect();
        // The room for the check has no line of its own.
        let entry =
            self.frame_at(starts.first().copied().unwrap_or(function.address), function, dwarf)?;
        self.add_row(function.address, self.outermost(entry));
        for start in starts {
            let frame = self.frame_at(start, function, dwarf)?;
            self.add_row(start, frame);
        }
        Ok(())
    }

    fn add_row(&mut self, address: u64, frame: u32) {
        if self.rows.last().is_none_or(|&[_, last]| last != frame) {
            self.rows.push([(address - IMAGE_BASE) as u32, frame]);
        }
    }

    fn outermost(&self, frame: u32) -> u32 {
        match self.frames[frame as usize] {
            [.., NO_FRAME] => frame,
            [.., inlined_into] => self.outermost(inlined_into),
        }
    }

    fn frame_at(
        &mut self,
        address: u64,
        function: &Function,
        dwarf: &Loader,
    ) -> Result<u32, Box<dyn Error>> {
        let mut places = Vec::new();
        let mut frames = dwarf.find_frames(address)?;
        while let Some(frame) = frames.next()? {
            let name = match &frame.function {
                Some(name) => self.tidied(&name.raw_name()?, |_, raw| {
                    without_type_arguments(&addr2line::demangle_auto(raw.into(), name.language))
                }),
                None => self.name(&function.name),
            };
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let file =
                self.tidied(file.unwrap_or_default(), |this, raw| this.shortened(raw).into());
            places.push([name, file, line.unwrap_or(0)]);
        }
        if places.is_empty() {
            places.push([self.name(&function.name), self.name(""), 0]);
        }
        let nest = |outer, &[name, file, line]: &[u32; 3]| {
            self.frames.insert_full([name, file, line, outer]).0 as u32
        };
        Ok(places.iter().rev().fold(NO_FRAME, nest))
    }

    /// Drops the part of a path that only says where this machine keeps things.
    fn shortened<'a>(&self, file: &'a str) -> &'a str {
        let in_directory =
            Path::new(file).strip_prefix(&self.directory).ok().and_then(Path::to_str);
        let in_library = || Some(file.split_once("/rustlib/src/rust/")?.1);
        let in_registry = || Some(file.split_once("/registry/src/")?.1.split_once('/')?.1);
        in_library().or_else(in_registry).or(in_directory).unwrap_or(file)
    }

    /// [`Self::name`] for what `tidy` makes of `raw`. Few names fill most rows.
    fn tidied(&mut self, raw: &str, tidy: impl FnOnce(&Self, &str) -> String) -> u32 {
        self.tidied.get(raw).copied().unwrap_or_else(|| {
            let offset = self.name(&tidy(self, raw));
            *self.tidied.entry(raw.to_owned()).or_insert(offset)
        })
    }

    fn name(&mut self, name: &str) -> u32 {
        if let Some(&offset) = self.offsets.get(name) {
            return offset;
        }
        let offset = self.names.len() as u32;
        self.names.extend([name, "\0"]);
        self.offsets.insert(name.to_owned(), offset);
        offset
    }
}
