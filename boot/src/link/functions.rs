//! A program's functions, and which of them get a prologue check.

use super::names::without_type_arguments;
use anyhow::{Context, Result};
use gimli::{EndianSlice, LittleEndian, Reader};
use gokern_abi::prologue::PREFIX_LEN;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// As in Go, a leaf needs no check if its frame is smaller than this.
pub const SMALL_FRAME: u64 = 128;

pub struct Function {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub file_offset: usize,
    pub frame_size: u64,
    pub prologue: Prologue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prologue {
    Checked,
    /// It calls nothing, and its frame fits in the margin below the guard.
    SmallLeaf,
    /// rustc left no room.
    Assembly,
    /// It is in `.text.nopreempt`.
    NoPreempt,
}

impl Function {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    /// Its instructions, in the ELF file that it came from.
    pub fn instructions<'a>(&self, elf: &'a [u8]) -> impl Iterator<Item = Instruction> + 'a {
        decode(&elf[self.file_offset..][..self.size as usize], self.address)
    }

    /// Where it loads `rsp` from memory, each to the end of the next jump or return.
    /// Only inline assembly does, such as the unwinder's.
    pub fn stack_switches(&self, elf: &[u8]) -> Vec<Range<u64>> {
        let loads_rsp = |instruction: &Instruction| {
            instruction.mnemonic() == Mnemonic::Mov
                && instruction.op0_register() == Register::RSP
                && instruction.op1_kind() == OpKind::Memory
        };
        let mut rest = self.instructions(elf);
        let next_range = || {
            let start = rest.find(loads_rsp)?.ip();
            let jump = rest.find(|instruction| instruction.flow_control() != FlowControl::Next);
            Some(start..jump.map_or(self.end(), |jump| jump.next_ip()))
        };
        std::iter::from_fn(next_range).collect()
    }
}

/// The functions in order of address. Aliases count once.
pub fn read(file: &object::File<'_>) -> Result<Vec<Function>> {
    let sites: HashSet<u64> =
        super::addresses_in(file, ".gokern.check_sites")?.into_iter().collect();
    let frame_sizes = frame_sizes(file)?;
    let mut functions = Vec::new();
    for symbol in
        file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() != 0)
    {
        let (address, size) = (symbol.address(), symbol.size());
        let section =
            file.section_by_index(symbol.section_index().context("a function has no section")?)?;
        let code = section.data_range(address, size)?.context("a function overruns its section")?;
        let frame_size = frame_sizes.get(&address).copied();
        let prologue = if section.name()? == ".nopreempt" {
            Prologue::NoPreempt
        } else if !sites.contains(&(address - PREFIX_LEN as u64)) {
            Prologue::Assembly
        } else if frame_size.is_some_and(|size| size < SMALL_FRAME) && is_leaf(code, address) {
            Prologue::SmallLeaf
        } else {
            Prologue::Checked
        };
        functions.push(Function {
            name: without_type_arguments(&format!(
                "{:#}",
                rustc_demangle::demangle(symbol.name()?)
            )),
            address,
            size,
            file_offset: file_offset(file, &symbol)?,
            frame_size: frame_size.unwrap_or(0),
            prologue,
        });
    }
    functions.sort_by_key(|function| function.address);
    functions.dedup_by_key(|function| function.address);
    Ok(functions)
}

fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter()
}

/// A jump out of the function is a tail call.
fn is_leaf(code: &[u8], address: u64) -> bool {
    let own = address..address + code.len() as u64;
    decode(code, address).all(|instruction| match instruction.flow_control() {
        FlowControl::Call | FlowControl::IndirectCall => false,
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
            own.contains(&instruction.near_branch_target())
        }
        _ => true,
    })
}

/// `.stack_sizes` holds an address and a ULEB128 size for each function.
fn frame_sizes(file: &object::File<'_>) -> Result<HashMap<u64, u64>> {
    let section =
        file.section_by_name(".stack_sizes").context("the program was not built by gokern")?;
    let mut entries = EndianSlice::new(section.data()?, LittleEndian);
    let mut sizes = HashMap::new();
    while !entries.is_empty() {
        sizes.insert(entries.read_u64()?, entries.read_uleb128()?);
    }
    Ok(sizes)
}

/// Where in the file a symbol's bytes are.
pub fn file_offset(file: &object::File<'_>, symbol: &object::Symbol<'_, '_>) -> Result<usize> {
    let section =
        file.section_by_index(symbol.section_index().context("a symbol has no place")?)?;
    let (start, _) = section.file_range().context("a symbol's section has no contents")?;
    Ok((start + symbol.address() - section.address()) as usize)
}
