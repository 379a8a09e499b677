//! Keeping a stack's calls, and listing them in Go's form.

use super::walk::Tip;
use crate::arch::context::Position;
use crate::machine::program;
use crate::memory::stack::suspended::Suspended;
use arrayvec::ArrayVec;
use core::fmt;
use gokern_abi::symbols::Place;

/// A long backtrace shows this many frames from each end.
const SHOWN_AT_EACH_END: usize = 25;

/// A copy of the addresses at each end of a stack.
#[derive(Default, Hash)]
pub struct Calls {
    addresses: ArrayVec<usize, { 2 * SHOWN_AT_EACH_END }>,
    /// How many lie between the two ends.
    elided: usize,
}

impl Calls {
    pub fn interrupted(tip: Tip) -> Self {
        tip.addresses().collect()
    }

    pub fn suspended(stack: &Suspended) -> Self {
        Tip::from(stack.frame().position()).walk(|address| stack.word(address)).collect()
    }

    /// In Go's form. Unless `in_full`, it starts at the call that the program made,
    /// and leaves out the runtime's own frames.
    pub fn listing(&self, in_full: bool) -> impl fmt::Display {
        fmt::from_fn(move |f| self.list(f, in_full))
    }

    fn list(&self, f: &mut fmt::Formatter<'_>, in_full: bool) -> fmt::Result {
        let places = |&address: &usize| program::bundle().symbols.places(address as u64);
        let mut innermost = self.addresses.iter().take(SHOWN_AT_EACH_END).flat_map(places);
        let inside_call = innermost.position(|place| !is_library(&place)).unwrap_or(0);
        let mut hidden = if in_full { 0 } else { inside_call.saturating_sub(1) };
        let mut is_first = true;
        for (index, address) in self.addresses.iter().enumerate() {
            if index == SHOWN_AT_EACH_END && self.elided != 0 {
                writeln!(f, "... {} frames elided ...", self.elided)?;
            }
            for place in places(address) {
                // Iterator adapters and the like would bury the program's own frames.
                let is_clutter =
                    is_plumbing(&place) || (!is_first && place.file.starts_with("library/"));
                if hidden > 0 {
                    hidden -= 1;
                } else if in_full || !is_clutter {
                    is_first = false;
                    match place {
                        Place { function, file: "", .. } => writeln!(f, "{function}")?,
                        Place { function, file, line: 0 } => writeln!(f, "{function}\n\t{file}")?,
                        Place { function, file, line } => {
                            writeln!(f, "{function}\n\t{file}:{line}")?
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl FromIterator<usize> for Calls {
    fn from_iter<I: IntoIterator<Item = usize>>(addresses: I) -> Self {
        let mut calls = Self::default();
        for address in addresses {
            if calls.addresses.try_push(address).is_err() {
                calls.addresses[SHOWN_AT_EACH_END + calls.elided % SHOWN_AT_EACH_END] = address;
                calls.elided += 1;
            }
        }
        if calls.elided != 0 {
            calls.addresses[SHOWN_AT_EACH_END..].rotate_left(calls.elided % SHOWN_AT_EACH_END);
        }
        calls
    }
}

/// The calls that led to a position, as in [`Calls::listing`].
pub struct Backtrace {
    pub from: Position,
    pub in_full: bool,
}

impl fmt::Display for Backtrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Calls::interrupted(self.from.into()).list(f, self.in_full)
    }
}

/// Whether `place` only carries a goroutine to its code, or a failure to its report.
fn is_plumbing(place: &Place<'_>) -> bool {
    let modules = [
        "gokern::arch::",
        "gokern::sched::task::run",
        "gokern::sched::switch::dispatch::",
        "gokern::start::",
        "core::panicking::",
    ];
    place.file.is_empty()
        || place.file.ends_with("/ops/function.rs")
        || modules.iter().any(|module| place.function.trim_start_matches('<').starts_with(module))
}

/// Whether `place` is in the kernel or the standard library.
fn is_library(place: &Place<'_>) -> bool {
    let crates = ["gokern::", "gokern_structures::", "__rustc::"];
    place.file.is_empty()
        || place.file.starts_with("library/")
        || crates.iter().any(|name| place.function.trim_start_matches('<').starts_with(name))
}
