//! The program's arguments and variables.

use crate::machine::program;
use alloc::string::String;
use alloc::vec::{self, Vec};

/// The value of a variable given with `--env`.
pub fn var(name: impl AsRef<str>) -> Option<String> {
    program::bundle().env.value_of(name.as_ref()).map(String::from)
}

/// The program's name, then whatever followed `--`.
pub fn args() -> vec::IntoIter<String> {
    program::bundle().args.iter().map(String::from).collect::<Vec<_>>().into_iter()
}
