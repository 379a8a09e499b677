//! The link step: what Go's compiler and linker do for preemption, done to the ELF
//! file that rustc made. It writes the prologue checks and builds the tables.

pub mod functions;
mod names;
mod symbols;

use crate::toolchain::wrapper::TEST_MARKER;
use anyhow::{Context, Result};
use fs_err as fs;
use functions::{Function, Prologue};
use gokern_abi::bundle::{Bundle, Strings};
use gokern_abi::safe_points::{self, Reason, UnsafeRange};
use gokern_abi::{IMAGE_BASE, image_offset, prologue};
use object::build::elf::{Builder, SectionData};
use object::{Object, ObjectSection, ObjectSymbol};
use std::path::Path;
pub use symbols::SymbolTable;

/// A program that is ready to boot.
pub struct Linked {
    /// Patched, and still with its debug information.
    pub elf: Vec<u8>,
    /// In order of address.
    pub functions: Vec<Function>,
    pub unsafe_ranges: Vec<UnsafeRange>,
    pub symbols: SymbolTable,
}

pub fn link(path: &Path) -> Result<Linked> {
    let original = fs::read(path)?;
    let file = parse_elf(path, &original)?;
    link_elf(path, &original, &file).with_context(|| format!("cannot link {}", path.display()))
}

fn link_elf(path: &Path, original: &[u8], file: &object::File<'_>) -> Result<Linked> {
    let morestack =
        file.symbol_by_name(prologue::MORESTACK).context("the program was not built by gokern")?;
    let functions = functions::read(file)?;

    let mut elf = original.to_vec();
    for function in functions.iter().filter(|function| function.prologue == Prologue::Checked) {
        let call = prologue::call_morestack(function.address, morestack.address());
        let patch = [&call[..], &prologue::CHECK].concat();
        elf[function.file_offset - call.len()..][..patch.len()].copy_from_slice(&patch);
    }
    let unsafe_ranges = unsafe_ranges(file, &elf, &functions)?;
    let symbols = SymbolTable::read(path, &functions)?;
    Ok(Linked { elf, functions, unsafe_ranges, symbols })
}

/// Whether its `main` runs `#[test]` functions.
pub fn is_test_program(path: &Path) -> Result<bool> {
    Ok(parse_elf(path, &fs::read(path)?)?.symbol_by_name(TEST_MARKER).is_some())
}

fn parse_elf<'a>(path: &Path, bytes: &'a [u8]) -> Result<object::File<'a>> {
    object::File::parse(bytes).with_context(|| format!("{} is not an ELF file", path.display()))
}

impl Linked {
    /// The ELF file without what is never loaded: the loader reads all of it, slowly.
    pub fn stripped(&self) -> Result<Vec<u8>> {
        let mut builder = Builder::read(&*self.elf)?;
        for section in &mut builder.sections {
            section.delete =
                !section.is_alloc() && !matches!(section.data, SectionData::SectionString);
        }
        builder.symbols.iter_mut().for_each(|symbol| symbol.delete = true);
        builder.delete_orphans();
        let mut stripped = Vec::new();
        builder.write(&mut stripped)?;
        Ok(stripped)
    }

    /// The ramdisk that goes with it.
    pub fn bundle(&self, hosted: bool, font: &[u8], env: &[String], args: &[String]) -> Vec<u8> {
        let (env, args) = (Strings::join(env), Strings::join(args));
        Bundle {
            hosted,
            font,
            env: Strings(&env),
            args: Strings(&args),
            unsafe_ranges: &safe_points::compact(&self.unsafe_ranges),
            symbols: self.symbols.view(),
        }
        .encode()
    }
}

fn unsafe_ranges(
    file: &object::File<'_>,
    elf: &[u8],
    functions: &[Function],
) -> Result<Vec<UnsafeRange>> {
    let whole = functions.iter().filter_map(|function| {
        let reason = match function.prologue {
            Prologue::Assembly => Reason::Assembly,
            Prologue::NoPreempt => Reason::Section,
            Prologue::Checked | Prologue::SmallLeaf => return None,
        };
        Some((function.address, function.end(), reason))
    });
    let switches = functions.iter().flat_map(|function| function.stack_switches(elf));
    let switches = switches.map(|range| (range.start, range.end, Reason::StackSwitch));
    let marked = addresses_in(file, ".gokern.unsafe_ranges")?;
    let marked = marked.as_chunks().0.iter().map(|&[start, end]| (start, end, Reason::Marked));
    // A range in code that the linker discarded has no address in the image.
    let in_image =
        |(start, end, reason)| Some([image_offset(start)?, image_offset(end)?, reason as u32]);
    Ok(safe_points::build(whole.chain(switches).chain(marked).filter_map(in_image).collect()))
}

/// The contents of a section that is an array of addresses.
fn addresses_in(file: &object::File<'_>, section: &str) -> Result<Vec<u64>> {
    let bytes = file.section_by_name(section).map_or(Ok(&[][..]), |section| section.data())?;
    Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}

/// The inverse of [`image_offset`].
pub fn address_of(offset: u32) -> u64 {
    IMAGE_BASE + u64::from(offset)
}
