//! What a test program tells `gokern test`.
//!
//! The program announces its tests, then runs those that the command's
//! [`Selection`] names. The command boots it again wherever it stopped.

use crate::bundle::Strings;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

/// A step of a test program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// How many tests are selected, and how many filtered out.
    Planned(usize, usize),
    /// The next selected test is `#[ignore]`d: its name, and the reason if any.
    Ignored(&'a str, &'a str),
    /// The next selected test begins.
    Started(&'a str),
    /// The running test must crash, with this text in the report.
    ShouldPanic(&'a str),
    /// The running test returned, and whether with success.
    Returned(bool),
    /// The test that has returned left this many goroutines blocked for ever.
    Leaked(usize),
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planned(selected, filtered) => write!(f, "planned {selected} {filtered}"),
            Self::Ignored(name, reason) => write!(f, "ignored {name} {reason}"),
            Self::Started(name) => write!(f, "started {name}"),
            Self::ShouldPanic(text) => write!(f, "panics {text}"),
            Self::Returned(success) => write!(f, "returned {success}"),
            Self::Leaked(count) => write!(f, "leaked {count}"),
        }
    }
}

impl<'a> Event<'a> {
    /// Ends each event. It is not a newline, which a panic's text may hold.
    pub const END: char = '\0';

    /// The inverse of `Display`.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (kind, rest) = line.split_once(' ')?;
        Some(match kind {
            "planned" => {
                let (selected, filtered) = rest.split_once(' ')?;
                Self::Planned(selected.parse().ok()?, filtered.parse().ok()?)
            }
            "ignored" => rest.split_once(' ').map(|(name, reason)| Self::Ignored(name, reason))?,
            "started" => Self::Started(rest),
            "panics" => Self::ShouldPanic(rest),
            "returned" => Self::Returned(rest.parse().ok()?),
            "leaked" => Self::Leaked(rest.parse().ok()?),
            _ => return None,
        })
    }
}

/// Which tests to run. It travels as the test program's arguments.
#[derive(Debug)]
pub struct Selection<'a> {
    /// Selects the tests that match any of these, or all if there is none.
    pub filters: Vec<&'a str>,
    /// Leaves out the tests that match any of these.
    pub skips: Vec<&'a str>,
    /// Whether a name must equal a pattern to match it, not just contain it.
    pub exact: bool,
    /// Whether `#[ignore]`d tests run.
    pub run_ignored: bool,
    /// Whether the others are left out.
    pub only_ignored: bool,
    /// Whether a test fails if it leaks a goroutine.
    pub fail_on_leak: bool,
    /// How many of the selected tests earlier boots dealt with.
    pub done: usize,
}

impl<'a> Selection<'a> {
    /// Whether the test is selected, as opposed to filtered out.
    pub fn includes(&self, name: &str, is_ignored: bool) -> bool {
        let matches =
            |pattern: &&str| if self.exact { name == *pattern } else { name.contains(pattern) };
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skips.iter().any(matches)
            && (is_ignored || !self.only_ignored)
    }

    /// The arguments after the program's name.
    pub fn to_args(&self) -> Vec<String> {
        let switches = [self.exact, self.run_ignored, self.only_ignored, self.fail_on_leak];
        let mut args = Vec::from(switches.map(|switch| switch.to_string()));
        args.push(self.done.to_string());
        args.extend(self.filters.iter().map(|pattern| format!("+{pattern}")));
        args.extend(self.skips.iter().map(|pattern| format!("-{pattern}")));
        args
    }

    /// The inverse of [`Self::to_args`].
    pub fn from_args(args: Strings<'a>) -> Option<Self> {
        let mut args = args.iter().skip(1);
        Some(Self {
            exact: args.next()?.parse().ok()?,
            run_ignored: args.next()?.parse().ok()?,
            only_ignored: args.next()?.parse().ok()?,
            fail_on_leak: args.next()?.parse().ok()?,
            done: args.next()?.parse().ok()?,
            filters: args.clone().filter_map(|arg| arg.strip_prefix('+')).collect(),
            skips: args.filter_map(|arg| arg.strip_prefix('-')).collect(),
        })
    }
}
