//! `core`, `alloc` and `test`, built with padding for a prologue check in every function.

use super::{
    RELEASE, collect_artifacts, create_bootstrap_command, get_library_files, write_manifest,
};
use crate::cache;
use anyhow::Result;
use fs_err as fs;
use gokern_abi::prologue::{CHECK, PREFIX_LEN};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const TARGET_NAME: &str = "x86_64-gokern";
const TARGET_FILE: &str = "x86_64-gokern.json";

const FILES: [(&str, &str); 3] = [
    (TARGET_FILE, include_str!("../../assets/x86_64-gokern.json")),
    ("linker.ld", include_str!("../../assets/linker.ld")),
    ("lib.rs", include_str!("../../assets/test.rs")),
];

pub struct Sysroot(PathBuf);

impl Sysroot {
    pub fn get_or_build() -> Result<Self> {
        cache::get_or_build("sysroot", (RELEASE, FILES, get_codegen_flags()), build_sysroot)
            .map(Self)
    }

    pub fn get_target_file(&self) -> PathBuf {
        self.0.join(TARGET_FILE)
    }

    /// The flags for every crate of a program. They override its profile.
    pub fn get_rustc_flags(&self) -> Vec<OsString> {
        let mut script = OsString::from("-Clink-arg=-T");
        script.push(self.0.join("linker.ld"));
        let fixed = ["-Zunstable-options", "-Cstrip=none", "-Cpanic=unwind", "--sysroot"];
        let mut flags: Vec<OsString> = get_codegen_flags().map(OsString::from).into();
        // The kernel implements this backend.
        flags.push(r#"--cfg=getrandom_backend="custom""#.into());
        flags.extend(fixed.map(OsString::from));
        flags.extend([self.0.clone().into(), script]);
        flags
    }
}

/// The link step needs padding at each function's entry, and the size of its frame.
fn get_codegen_flags() -> [String; 2] {
    let padding = format!("-Zpatchable-function-entry={},{PREFIX_LEN}", PREFIX_LEN + CHECK.len());
    [padding, "-Zemit-stack-sizes".into()]
}

fn build_sysroot(directory: &Path) -> Result<()> {
    let mut cargo = create_bootstrap_command(directory)?;
    eprintln!("gokern: building core and alloc for the kernel's target (once)");
    for (name, text) in FILES {
        fs::write(directory.join(name), text)?;
    }
    write_manifest(directory, "test", "[profile.release]\ndebug = \"limited\"\n")?;
    // Bitcode lets programs use LTO.
    let flags = [&get_codegen_flags()[..], &["-Cembed-bitcode=yes".into()]].concat();
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo.args(["-Zbuild-std=core,alloc", "build", "--release", "--target-dir=target", "--target"]);
    let artifacts = collect_artifacts(cargo.arg(directory.join(TARGET_FILE)))?;

    let library_directory = directory.join("lib/rustlib").join(TARGET_NAME).join("lib");
    fs::create_dir_all(&library_directory)?;
    for file in artifacts.iter().filter_map(get_library_files).flatten() {
        fs::rename(&file, library_directory.join(file.file_name().unwrap_or_default()))?;
    }
    Ok(fs::remove_dir_all(directory.join("target"))?)
}
