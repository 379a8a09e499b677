//! The stages of the `bootloader` crate.
//!
//! Its own build script would build all five again for each profile and package,
//! and needs LLVM's tools. Here each is built once, when first needed.

use super::{RELEASE, create_bootstrap_command, read_metadata, run_tool, write_manifest};
use crate::cache;
use anyhow::{Context, Result};
use fs_err as fs;
use object::{Object, ObjectSection, SectionFlags, SectionKind, elf};
use std::path::{Path, PathBuf};

/// The kernel's `bootloader_api` has the same version.
const VERSION: &str = "0.11.17";

/// For each BIOS stage: the suffix of its crate's name, its target and its profile.
const BIOS_STAGES: [[&str; 3]; 4] = [
    ["bios-boot-sector", "i386-code16-boot-sector.json", "stage-1"],
    ["bios-stage-2", "i386-code16-stage-2.json", "stage-2"],
    ["bios-stage-3", "i686-stage-3.json", "stage-3"],
    ["bios-stage-4", "x86_64-stage-4.json", "stage-4"],
];

/// The boot sector and stages 2 to 4, as flat binaries.
pub fn get_bios_stages() -> Result<[Vec<u8>; 4]> {
    let directory = cache::get_or_build("bios-loader", (RELEASE, VERSION), build_bios_stages)?;
    let [a, b, c, d] = BIOS_STAGES.map(|[name, ..]| {
        let path = get_stage_path(&directory, name);
        flatten_elf(&fs::read(&path)?).with_context(|| format!("cannot parse {}", path.display()))
    });
    Ok([a?, b?, c?, d?])
}

pub fn get_uefi_application() -> Result<Vec<u8>> {
    let directory = cache::get_or_build("uefi-loader", (RELEASE, VERSION), |directory| {
        eprintln!("gokern: building the UEFI loader (once)");
        install_stage(directory, "uefi", Path::new("x86_64-unknown-uefi"), "release")
    })?;
    Ok(fs::read(get_stage_path(&directory, "uefi.efi"))?)
}

fn get_stage_path(directory: &Path, name: &str) -> PathBuf {
    directory.join(format!("bin/bootloader-x86_64-{name}"))
}

fn build_bios_stages(directory: &Path) -> Result<()> {
    eprintln!("gokern: building the BIOS loader (once)");
    // The target files ship in the `bootloader` crate.
    let dependency = format!(
        "[dependencies]\nbootloader = {{ version = \"={VERSION}\", default-features = false }}\n"
    );
    write_manifest(directory, "loader", &dependency)?;
    let packages = read_metadata(&mut create_bootstrap_command(directory)?, &[])?.packages;
    let bootloader = packages
        .iter()
        .find(|package| package.name == "bootloader")
        .context("`cargo metadata` lists no bootloader package")?;
    std::thread::scope(|scope| {
        let builds = BIOS_STAGES.map(|[name, target, profile]| {
            let target = bootloader.manifest_path.with_file_name(target);
            scope.spawn(move || install_stage(directory, name, target.as_std_path(), profile))
        });
        builds
            .into_iter()
            .try_for_each(|build| build.join().expect("`install_stage` does not panic"))
    })
}

fn install_stage(directory: &Path, name: &str, target: &Path, profile: &str) -> Result<()> {
    let mut cargo = create_bootstrap_command(directory)?;
    cargo.args(["-Zbuild-std=core", "install", "--locked", "--no-track", "--root=."]);
    cargo.arg(format!("bootloader-x86_64-{name}@{VERSION}"));
    run_tool(cargo.args(["--profile", profile, "--target"]).arg(target)).map(drop)
}

/// The loaded sections of an ELF file, laid out as in memory.
fn flatten_elf(bytes: &[u8]) -> Result<Vec<u8>> {
    let file = object::File::parse(bytes)?;
    let is_loaded = |section: &object::Section<'_, '_>| {
        matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(elf::SHF_ALLOC))
            && section.kind() != SectionKind::UninitializedData
            && section.size() != 0
    };
    let mut sections: Vec<_> = file.sections().filter(is_loaded).collect();
    sections.sort_by_key(ObjectSection::address);
    let mut flat = Vec::new();
    for section in &sections {
        flat.resize((section.address() - sections[0].address()) as usize, 0);
        flat.extend(section.data()?);
    }
    Ok(flat)
}
