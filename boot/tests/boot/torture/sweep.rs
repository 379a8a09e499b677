//! Each sweep checks itself against the path that it ran. This checks that together they
//! reach every instruction of the assembly that switches and stops goroutines.

use super::build;
use crate::harness::{gokern, run};
use iced_x86::{Decoder, DecoderOptions};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeSet;

const ROUTINES: [&str; 8] = [
    "context::switch",
    "context::suspend",
    "context::resume",
    "gokern_morestack",
    "stop::async_preempt",
    "stop::deferred_preempt",
    "stop::save_and_suspend",
    "vector_state::reset",
];

#[test]
fn the_timer_lands_on_every_instruction() {
    let (program, mut landings) = (build("sweep"), BTreeSet::new());
    // The second CPU has no XSAVE, which only the stops care about.
    for (cpu, filter) in [("max", ""), ("qemu64", "async_preempt")] {
        let mut command = gokern(["boot", "--smp=1", "--icount", "--mem=64M", "--cpu", cpu]);
        let outcome =
            run(command.arg(&program).args(["--include-ignored", "--no-capture", filter]));
        let text = outcome.ends_with("test result: ok.").text();
        let lists = text.lines().filter_map(|line| Some(line.split_once("landed on: ")?.1));
        let addresses = lists.flat_map(|list| list.split(' '));
        landings.extend(addresses.map(|pc| u64::from_str_radix(pc, 16).unwrap()));
    }

    let elf = std::fs::read(program).unwrap();
    let file = object::File::parse(&*elf).unwrap();
    for routine in ROUTINES {
        let name = |symbol: &object::Symbol<'_, '_>| {
            format!("{:#}", rustc_demangle::demangle(symbol.name().unwrap()))
        };
        let symbol = file.symbols().find(|symbol| name(symbol).ends_with(routine)).expect(routine);
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let code = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
        let instructions = Decoder::with_ip(64, code, symbol.address(), DecoderOptions::NONE);
        let missed: Vec<_> = instructions
            .into_iter()
            .filter(|it| !landings.contains(&it.ip()))
            .map(|it| it.to_string())
            .collect();
        assert!(!code.is_empty() && missed.is_empty(), "in {routine}, the timer missed {missed:?}");
    }
    println!("the timer landed on {} instructions", landings.len());
}
