//! The kernel's source, which is embedded in the command.
//!
//! The command and the kernel share the formats in `gokern-abi`, so they must be of
//! one version. A package therefore depends on a copy that the command keeps current.

use crate::cache;
use anyhow::Result;
use fs_err as fs;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The directory in a package that holds its copy.
pub const COPY_DIRECTORY: &str = ".gokern";

/// Set by a package's `.cargo/config.toml` to the path of its copy.
pub const COPY_VARIABLE: &str = "GOKERN_SOURCE";

const LOCK_FILE: &str = "Cargo.lock";

/// A workspace of the kernel and its crates: each file's path and contents.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/source.rs"));

/// The copy in the user's cache, for single files and the examples.
pub fn get_cached_copy() -> Result<PathBuf> {
    cache::get_or_build("source", FILES, write_files)
}

/// Writes the source to `directory`, if that is missing or holds another version.
pub fn refresh_copy(directory: &Path) -> Result<()> {
    cache::rebuild_if_stale(directory, FILES, write_files)
}

/// Pins the kernel's dependencies to the versions that it was tested with.
pub fn get_lock_file() -> &'static [u8] {
    FILES.iter().find(|(name, _)| *name == LOCK_FILE).expect("it is in assets/source").1
}

fn write_files(directory: &Path) -> Result<()> {
    for &(name, contents) in FILES {
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap_or(directory))?;
        fs::write(&path, contents)?;
        // An edit would be lost at the next upgrade. Cargo prunes the lock file.
        if name != LOCK_FILE {
            fs::set_permissions(path, Permissions::from_mode(0o444))?;
        }
    }
    Ok(())
}
