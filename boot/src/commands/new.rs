//! `gokern new`.

use crate::cli::New;
use crate::project::KERNEL;
use crate::{output, source, toolchain};
use anyhow::{Context, Result, ensure};
use fs_err::{self as fs, File, path};
use std::io::Write;
use std::path::Path;

const TEMPLATES: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("../../assets/package/Cargo.toml.in")),
    (".cargo/config.toml", include_str!("../../assets/package/config.toml")),
    (".gitignore", "/.gokern\n/target\n*.img\n"),
    ("clippy.toml", "ignore-interior-mutability = [\"gokern::gc::Gc\"]\n"),
    ("rust-toolchain.toml", "[toolchain]\nchannel = \"$RELEASE\"\n"),
    ("src/main.rs", include_str!("../../assets/package/main.rs")),
];

/// Crates that every program links, and directories that cargo keeps beside binaries.
const TAKEN: [&str; 9] =
    [KERNEL, "alloc", "core", "std", "test", "build", "deps", "examples", "incremental"];

pub fn run(New { directory, name }: New) -> Result<u8> {
    let name = package_name(name, &path::absolute(&directory)?)?;
    create(&directory, &name)
        .with_context(|| format!("cannot make a package in {}", directory.display()))?;
    output::note(format_args!(
        "made package {name} in {}; try `gokern run` there",
        directory.display()
    ));
    Ok(0)
}

/// What it returns needs no quoting in a manifest.
fn package_name(given: Option<String>, directory: &Path) -> Result<String> {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let name = given.unwrap_or_else(|| {
        let name = directory.file_name().unwrap_or_default().to_string_lossy();
        if is_plain(&name) { name.into() } else { slug::slugify(name) }
    });
    ensure!(
        is_plain(&name) && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "{name:?} cannot name a package; give --name a letter, then letters, digits, - and _"
    );
    ensure!(!TAKEN.contains(&&*name), "the name {name:?} is taken; give another with --name");
    Ok(name)
}

fn create(directory: &Path, name: &str) -> Result<()> {
    fs::create_dir_all(directory)?;
    for entry in fs::read_dir(directory)? {
        ensure!(entry?.file_name() == ".git", "it is not empty");
    }
    for (path, template) in TEMPLATES {
        let text = template.replace("$NAME", name).replace("$RELEASE", toolchain::RELEASE);
        write_new(&directory.join(path), text.as_bytes())?;
    }
    write_new(&directory.join("Cargo.lock"), source::get_lock_file())?;
    source::refresh_copy(&directory.join(source::COPY_DIRECTORY))
}

fn write_new(file: &Path, contents: &[u8]) -> Result<()> {
    file.parent().map(fs::create_dir_all).transpose()?;
    Ok(File::create_new(file)?.write_all(contents)?)
}
