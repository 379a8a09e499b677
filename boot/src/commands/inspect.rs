//! `gokern inspect`: where a program can be preempted, and by which path.

use crate::cli::Inspect;
use crate::link::functions::{Function, Prologue, SMALL_FRAME};
use crate::link::{self, Linked, address_of};
use crate::program;
use anyhow::{Result, ensure};
use gokern_abi::prologue::CHECK;
use gokern_abi::safe_points::{Reason, is_safe_point};
use iced_x86::{Formatter, IntelFormatter, Mnemonic, OpKind};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

pub fn run(args: &Inspect) -> Result<u8> {
    let executable = program::build(args.target.program.as_deref(), args.target.debug)?;
    let linked = link::link(&executable.path)?;
    let mut text = String::new();
    match &args.function {
        Some(name) => show_matching(&linked, name, &mut text)?,
        None => show_summary(&linked, &mut text)?,
    }
    super::print(text.as_bytes())?;
    Ok(0)
}

fn describe(prologue: Prologue) -> String {
    match prologue {
        Prologue::Checked => "prologue check".into(),
        Prologue::SmallLeaf => format!("no check: a leaf with a frame under {SMALL_FRAME} bytes"),
        Prologue::Assembly => "no check and no safe point: assembly".into(),
        Prologue::NoPreempt => "no check and no safe point: in .text.nopreempt".into(),
    }
}

fn show_summary(linked: &Linked, out: &mut String) -> Result<()> {
    writeln!(out, "{} functions", linked.functions.len())?;
    for prologue in
        [Prologue::Checked, Prologue::SmallLeaf, Prologue::Assembly, Prologue::NoPreempt]
    {
        let count =
            linked.functions.iter().filter(|function| function.prologue == prologue).count();
        writeln!(out, "{count:6}  {}", describe(prologue))?;
    }
    writeln!(out, "\nsafe-point table: every instruction is a safe point but these")?;
    for range @ &[start, end, _] in &linked.unsafe_ranges {
        let reason = match Reason::of(range) {
            Reason::Assembly => "assembly",
            Reason::Section => "section",
            Reason::Marked => "marked",
            Reason::StackSwitch => "sets rsp",
        };
        let (start, end) = (address_of(start), address_of(end));
        writeln!(
            out,
            "  {start:x}..{end:x}  {reason:8}  {}",
            linked.symbols.view().function(start)
        )?;
    }
    Ok(())
}

fn show_matching(linked: &Linked, wanted: &str, out: &mut String) -> Result<()> {
    let symbols = linked.symbols.view();
    let mut hosts = BTreeMap::<&str, BTreeSet<&str>>::new();
    for address in symbols.rows.iter().map(|row| address_of(row[0])) {
        let places: Vec<_> = symbols.places(address).collect();
        let Some((host, inlined)) = places.split_last() else { continue };
        for place in inlined.iter().filter(|place| place.function.contains(wanted)) {
            hosts.entry(place.function).or_default().insert(host.function);
        }
    }
    let mut names: BTreeSet<&str> = hosts.keys().copied().collect();
    names.extend(
        linked
            .functions
            .iter()
            .map(|function| function.name.as_str())
            .filter(|name| name.contains(wanted)),
    );
    ensure!(
        !names.is_empty(),
        "no function matches {wanted:?}: it is unused, or was optimised away whole"
    );

    // A name given in full hides those that only contain it.
    let is_exact = |name: &&str| {
        name.strip_suffix(wanted).is_some_and(|path| path.is_empty() || path.ends_with("::"))
    };
    if names.iter().any(is_exact) {
        names.retain(is_exact);
    }
    for name in names {
        let mut copies =
            linked.functions.iter().filter(|function| function.name == name).peekable();
        if copies.peek().is_none() {
            writeln!(out, "{name}: inlined away, so it has no check of its own")?;
        }
        for function in copies {
            show_function(linked, function, out)?;
        }
        for host in hosts.get(name).into_iter().flatten() {
            writeln!(out, "  inlined into {host}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn show_function(linked: &Linked, function: &Function, out: &mut String) -> Result<()> {
    let Function { name, address, frame_size, prologue, .. } = function;
    writeln!(out, "{name}: {} (frame: {frame_size} bytes)", describe(*prologue))?;
    let mut formatter = IntelFormatter::new();
    formatter.options_mut().set_space_after_operand_separator(true);
    for instruction in function
        .instructions(&linked.elf)
        .filter(|instruction| instruction.mnemonic() != Mnemonic::Nop)
    {
        let (at, mut text) = (instruction.ip(), String::new());
        formatter.format(&instruction, &mut text);
        let target = (instruction.op0_kind() == OpKind::NearBranch64)
            .then(|| instruction.near_branch_target());
        let remark = match target {
            _ if *prologue == Prologue::Checked && at < address + CHECK.len() as u64 => {
                "the prologue check"
            }
            _ if !is_safe_point(&linked.unsafe_ranges, at) => "not a safe point",
            Some(target) if !(*address..function.end()).contains(&target) => {
                linked.symbols.view().function(target)
            }
            _ => "",
        };
        let line = if remark.is_empty() { text } else { format!("{text:40} ; {remark}") };
        writeln!(out, "  {at:x}  {line}")?;
    }
    Ok(())
}
