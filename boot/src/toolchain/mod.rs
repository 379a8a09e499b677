//! The pinned compiler, and what is built with it once: a sysroot and the loader.

pub mod loader;
mod sysroot;
pub mod wrapper;

use crate::{paths, subprocess};
use anyhow::{Context, Result, ensure};
use cargo_metadata::camino::Utf8PathBuf;
use cargo_metadata::{Artifact, Message, Metadata, MetadataCommand};
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The one release whose unstable flags gokern relies on.
pub const RELEASE: &str = "1.100.1";

/// The `rust-version` of generated manifests.
const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

/// The target that is passed to cargo. The [`wrapper`] replaces it with gokern's target file.
pub const TARGET: &str = "x86_64-unknown-none";

/// A command for `cargo`, `rustc` or `rustdoc` of [`RELEASE`].
pub fn create_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("RUSTUP_TOOLCHAIN", RELEASE).stdin(Stdio::null());
    command
}

/// A cargo command that builds for gokern's target, through the [`wrapper`].
pub fn create_cargo_command() -> Result<Command> {
    // The wrapper would build it too, but cargo would hide the progress message.
    sysroot::Sysroot::get_or_build()?;
    let (mut cargo, gokern) = (create_command("cargo"), paths::get_executable_path()?);
    cargo.env("RUSTC_WRAPPER", &gokern).env("RUSTDOC", &gokern).env("CARGO_BUILD_TARGET", TARGET);
    Ok(cargo)
}

/// Runs `cargo` or `rustc`, and returns its standard output.
fn run_tool(command: &mut Command) -> Result<String> {
    match subprocess::capture_stdout(command) {
        Err(error) if subprocess::is_not_found(&error) => {
            Err(error.context("Rust is missing; install it from https://rustup.rs"))
        }
        result => Ok(String::from_utf8_lossy_owned(result?)),
    }
}

/// Runs `cargo metadata` with `options`.
pub fn read_metadata(cargo: &mut Command, options: &[&str]) -> Result<Metadata> {
    let json = run_tool(cargo.args(["metadata", "--format-version=1"]).args(options))?;
    MetadataCommand::parse(json).with_context(|| {
        format!("cannot parse the output of `{}`", subprocess::format_command(cargo))
    })
}

/// Runs a cargo command that builds, and returns the artifacts in its JSON messages.
pub fn collect_artifacts(cargo: &mut Command) -> Result<Vec<Artifact>> {
    let json = run_tool(cargo.args(["--message-format", "json-render-diagnostics"]))?;
    let get_artifact = |message| match message {
        Ok(Message::CompilerArtifact(artifact)) => Some(artifact),
        _ => None,
    };
    Ok(Message::parse_stream(json.as_bytes()).filter_map(get_artifact).collect())
}

/// The `.rlib` and `.rmeta` files of `artifact`, if it is a library. rustc needs both.
///
/// For a top-level library, cargo reports a link to the `.rlib` that has no hash in its name,
/// which a concurrent build can replace. The original is beside the `.rmeta`.
pub fn get_library_files(artifact: &Artifact) -> Option<[Utf8PathBuf; 2]> {
    let rmeta = artifact.filenames.iter().find(|file| file.extension() == Some("rmeta"))?;
    Some([rmeta.with_extension("rlib"), rmeta.clone()])
}

/// A cargo command in `directory` that accepts `-Zbuild-std`, and ignores the build settings
/// in this process's environment.
fn create_bootstrap_command(directory: &Path) -> Result<Command> {
    ensure_rust_src()?;
    let mut cargo = create_command("cargo");
    for (name, _) in std::env::vars_os() {
        let prefixes = ["CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_TARGET_", "CLIPPY_", "RUSTFLAGS"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    for name in ["RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS"] {
        cargo.env(name, "");
    }
    cargo.current_dir(directory).env("RUSTC_BOOTSTRAP", "1");
    cargo.args(["-Zjson-target-spec", "-Zbuild-std-features=compiler-builtins-mem"]);
    Ok(cargo)
}

fn ensure_rust_src() -> Result<()> {
    let sysroot =
        run_tool(create_command("rustc").args(["--print", "sysroot"])).with_context(|| {
            format!(
                "Rust {RELEASE} is missing; run: rustup toolchain install {RELEASE} -c rust-src"
            )
        })?;
    let library = PathBuf::from(sysroot.trim_end()).join("lib/rustlib/src/rust/library");
    ensure!(
        library.exists(),
        "{} is missing; run: rustup component add rust-src --toolchain {RELEASE}",
        library.display()
    );
    Ok(())
}

/// Writes the manifest of a library whose root is `lib.rs`, followed by `extra_tables`.
fn write_manifest(directory: &Path, package_name: &str, extra_tables: &str) -> Result<()> {
    let manifest = format!(
        "[package]\nname = {package_name:?}\nedition = \"2024\"\nrust-version = {RUST_VERSION:?}\n\
         [lib]\npath = \"lib.rs\"\n[workspace]\n{extra_tables}"
    );
    Ok(fs::write(directory.join("Cargo.toml"), manifest)?)
}
