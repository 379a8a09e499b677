//! File system calls that `fs_err` does not wrap, with errors that name their subject.

#![expect(clippy::disallowed_methods, reason = "these are the replacements")]

use anyhow::{Context, Result};
use fs_err::File;
use std::env;
use std::path::PathBuf;

pub fn get_current_directory() -> Result<PathBuf> {
    env::current_dir().context("cannot get the current directory")
}

pub fn get_executable_path() -> Result<PathBuf> {
    env::current_exe().context("cannot get the path of the gokern executable")
}

/// Creates a temporary file with no directory entry. Its I/O errors name the temporary directory.
pub fn create_unnamed_file() -> Result<File> {
    let directory = env::temp_dir();
    let file = tempfile::tempfile_in(&directory)
        .with_context(|| format!("cannot create a temporary file in {}", directory.display()))?;
    Ok(File::from_parts(file, directory.join("<unnamed>")))
}
