//! Where the command's own results go: notes for the user, and the files that it is asked for.

use crate::program::is_rust_source;
use clap::builder::{PathBufValueParser, TypedValueParser};
use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;

/// A line on standard error. If nobody reads that, there is nobody to tell.
pub fn note(text: impl Display) {
    _ = writeln!(std::io::stderr(), "gokern: {text}");
}

/// Parses the name of a file to write. In `gokern run --trace main.rs`, the program has
/// taken that place by mistake.
pub fn file() -> impl TypedValueParser<Value = PathBuf> {
    let refusal = "this option names a file to overwrite, and that is Rust source";
    PathBufValueParser::new()
        .try_map(move |file| if is_rust_source(&file) { Err(refusal) } else { Ok(file) })
}
