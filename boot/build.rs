//! Lists the kernel's source for `source.rs` to embed.
//!
//! `assets/source` is made of links into the workspace, which `cargo package`
//! follows. Manifests there end in `.in`, as it skips a directory with a `Cargo.toml`.

use anyhow::{Context, Result};
use fs_err::{self as fs, path};
use std::env;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use toml_edit::{Array, DocumentMut, value};

const SOURCE: &str = "assets/source";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let (root, mut table) = (path::absolute(SOURCE)?, String::new());
    for file in files_under(&root)? {
        let name = file.strip_prefix(&root)?.display().to_string();
        let name = name.trim_end_matches(".in");
        if name.ends_with("Cargo.toml") {
            writeln!(table, "({name:?}, {:?}.as_bytes()),", standalone_manifest(&file, &root)?)?;
        } else {
            writeln!(table, "({name:?}, include_bytes!({file:?})),")?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("source.rs"), format!("&[{table}]"))?)
}

/// A manifest without the members and targets that are not embedded.
fn standalone_manifest(file: &Path, root: &Path) -> Result<String> {
    let mut manifest: DocumentMut = (fs::read_to_string(file)?.parse())
        .with_context(|| format!("cannot parse {}", file.display()))?;
    manifest.remove("test");
    manifest.remove("bench");
    if let Some(workspace) = manifest.get_mut("workspace").and_then(|item| item.as_table_mut()) {
        let directories = entries(root)?.into_iter().filter(|entry| entry.is_dir());
        let names =
            directories.filter_map(|directory| Some(directory.file_name()?.display().to_string()));
        workspace["members"] = value(names.collect::<Array>());
        workspace.remove("default-members");
    }
    Ok(manifest.to_string())
}

fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let nested = entries(path)?.into_iter().map(|entry| files_under(&entry));
    Ok(nested.collect::<Result<Vec<_>>>()?.concat())
}

/// In order, and without the hidden files that editors leave.
fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(directory)?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}
