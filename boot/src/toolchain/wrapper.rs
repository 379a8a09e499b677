//! `gokern` as cargo's `rustc-wrapper` and `rustdoc`.
//!
//! Stable cargo cannot pass unstable flags or name a target file. So it asks for
//! [`TARGET`], and the wrapper substitutes gokern's target, sysroot and flags.

use super::sysroot::Sysroot;
use super::{RELEASE, TARGET, create_command, run_tool};
use crate::{source, subprocess};
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// A symbol that only a program compiled with `--test` has.
pub const TEST_MARKER: &str = "gokern_test_program";

/// Runs as the compiler or rustdoc, if `args` are from cargo.
pub fn run_if_called(args: &[OsString]) -> Option<Result<u8>> {
    let (first, rest) = args.split_first()?;
    match Path::new(first).file_name()?.to_str()? {
        "rustc" | "clippy-driver" if rest.iter().any(|arg| arg == "-vV") => {
            Some(print_version(Command::new(first).args(rest)))
        }
        "rustc" | "clippy-driver" => Some(exec_tool(Command::new(first), rest)),
        // Cargo passes no program name to `rustdoc`, and starts with this option.
        option if option.starts_with("--edition") => {
            Some(exec_tool(create_command("rustdoc"), args))
        }
        _ => None,
    }
}

/// Cargo asks for the compiler's version before it reads any dependency, and asks
/// again whenever the wrapper or the package's variables have changed.
fn print_version(compiler: &mut Command) -> Result<u8> {
    let version = run_tool(compiler)?;
    ensure!(
        version.lines().any(|line| line.strip_prefix("release: ") == Some(RELEASE)),
        "gokern needs Rust {RELEASE}, not {}; set channel = \"{RELEASE}\" in rust-toolchain.toml",
        version.lines().next().unwrap_or_default()
    );
    if let Some(copy) = std::env::var_os(source::COPY_VARIABLE) {
        source::refresh_copy(copy.as_ref())?;
    }
    // Cargo rebuilds when this text changes, as it must for a new sysroot or flag.
    println!("{version}gokern: {:?}", Sysroot::get_or_build()?.get_rustc_flags());
    Ok(0)
}

fn exec_tool(mut tool: Command, args: &[OsString]) -> Result<u8> {
    add_arguments(&mut tool, args)?;
    subprocess::exec(&mut tool)?
}

/// Appends `args` to `tool`, retargeted if they are for [`TARGET`].
pub fn add_arguments(tool: &mut Command, args: &[OsString]) -> Result<()> {
    if !args.array_windows().any(|pair| pair == &["--target", TARGET]) {
        tool.args(args);
        return Ok(());
    }
    let sysroot = Sysroot::get_or_build()?;
    let retarget = |arg: &OsString| match arg.to_str() {
        Some(TARGET) => sysroot.get_target_file().into(),
        // Links the kernel into a crate that never names it, such as a library's tests.
        Some(kernel) if kernel.starts_with("gokern=") => format!("force:{kernel}").into(),
        _ => arg.clone(),
    };
    tool.env("RUSTC_BOOTSTRAP", "1")
        .args(args.iter().map(retarget))
        .args(sysroot.get_rustc_flags());

    let has_flag = |flag: &str| args.iter().any(|arg| arg == flag);
    // In any profile, the link step reads line numbers and qualified names from the ELF file.
    tool.arg("-Csplit-debuginfo=off");
    if !has_flag("debuginfo=2") {
        tool.arg("-Cdebuginfo=limited");
    }
    if has_flag("--test") && tool.get_program() == "rustdoc" {
        // Each example becomes a program of its own.
        tool.args(["--merge-doctests=no", "--doctest-build-arg=-Zcrate-attr=no_std"]);
    } else if has_flag("--test") {
        tool.arg(format!("-Clink-arg=--defsym={TEST_MARKER}=0"));
    }
    Ok(())
}
