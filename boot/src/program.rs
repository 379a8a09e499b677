//! From what the user names to ELF files: a single file, an example or a package.

use crate::project::{KERNEL, Project};
use crate::{paths, subprocess, toolchain};
use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Artifact, Target};
use fs_err as fs;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tempfile::TempDir;

/// The example that is built when no other program is given.
pub const TOUR: &str = "tour";

/// An ELF file from rustc, before the link step.
pub struct Executable {
    pub name: String,
    pub path: PathBuf,
    /// The file that holds its `main`, if known.
    pub source: Option<PathBuf>,
    _temporary_directory: Option<TempDir>,
}

impl Executable {
    /// An executable that cargo has already built.
    pub fn from_path(path: PathBuf) -> Self {
        Self { name: get_file_stem(&path), path, source: None, _temporary_directory: None }
    }

    /// Whether it is an example named as the tour is. A package's default is a binary.
    pub fn is_tour(&self) -> bool {
        self.path.ends_with(Path::new("examples").join(TOUR))
    }
}

/// Builds a `.rs` file, a binary or example by name, or a package by its directory.
/// The default is the package in this directory.
pub fn build(program: Option<&Path>, debug: bool) -> Result<Executable> {
    match program {
        None => build_default(&Project::find_current()?, debug),
        Some(file) if is_rust_source(file) => build_file(file, debug),
        Some(directory) if directory.join("Cargo.toml").exists() => {
            let project = Project::find_enclosing(&fs::canonicalize(directory)?)?;
            let project =
                project.with_context(|| format!("{} has no Cargo.toml", directory.display()))?;
            build_default(&project, debug)
        }
        Some(name) => build_named(&name.to_string_lossy(), debug),
    }
}

pub fn is_rust_source(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("rs"))
}

/// Like [`build`], but outside any package the default is the tour.
pub fn build_or_tour(program: Option<&Path>, debug: bool) -> Result<Executable> {
    if program.is_none() && Project::find_enclosing(&paths::get_current_directory()?)?.is_none() {
        return build_named(TOUR, debug);
    }
    build(program, debug)
}

/// Builds the tests of the package in this directory: all, or the named files of `tests/`.
pub fn build_tests(names: &[String], debug: bool) -> Result<Vec<Executable>> {
    let mut args = vec!["--no-run".to_owned()];
    args.extend(names.iter().map(|name| format!("--test={name}")));
    args.extend(names.is_empty().then(|| "--tests".to_owned()));
    let mut artifacts = Project::find_current()?.build("test", &args, debug)?;
    // Binaries are built too, for the use of integration tests.
    artifacts.retain(|artifact| artifact.profile.test);
    artifacts.sort_by(|a, b| a.target.src_path.cmp(&b.target.src_path));
    Ok(artifacts.into_iter().filter_map(get_executable).collect())
}

fn build_default(project: &Project, debug: bool) -> Result<Executable> {
    let package = &project.package;
    let default_name =
        if project.is_kernel() { Some(TOUR) } else { package.default_run.as_deref() };
    let is_candidate =
        |target: &&Target| default_name.map_or(target.is_bin(), |name| target.name == name);
    let [target] = project.programs().filter(is_candidate).collect::<Vec<_>>()[..] else {
        bail!(
            "package {} has no default binary; name one of: {}",
            package.name,
            list_programs([project])
        )
    };
    build_target(project, target, debug)
}

/// The package in this directory comes before the kernel's examples.
fn build_named(name: &str, debug: bool) -> Result<Executable> {
    let build_in = |project: &Project| {
        let target = project.programs().find(|target| target.name == name)?;
        Some(build_target(project, target, debug))
    };
    // An error in the current package must not stop the examples from running.
    let current = Project::find_enclosing(&paths::get_current_directory()?);
    if let Some(built) = current.iter().flatten().find_map(build_in) {
        return built;
    }
    let kernel = Project::find_kernel()?;
    build_in(&kernel).unwrap_or_else(|| {
        let current = current
            .with_context(|| format!("cannot look for {name:?} in this directory's package"))?;
        let names =
            list_programs(current.iter().filter(|project| !project.is_kernel()).chain([&kernel]));
        bail!("{name:?} is not a .rs file, a package's directory or one of: {names}")
    })
}

fn list_programs<'a>(projects: impl IntoIterator<Item = &'a Project>) -> String {
    let targets = projects.into_iter().flat_map(Project::programs);
    targets.map(|target| target.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn build_target(project: &Project, target: &Target, debug: bool) -> Result<Executable> {
    let uses_kernel =
        project.package.dependencies.iter().any(|dependency| dependency.name == KERNEL);
    ensure!(
        uses_kernel || project.is_kernel(),
        "package {} does not depend on gokern; `gokern new DIR` makes one that does",
        project.package.name
    );
    let kind = if target.is_bin() { "bin" } else { "example" };
    let artifacts = project.build("build", &[format!("--{kind}={}", target.name)], debug)?;
    artifacts
        .into_iter()
        .find_map(get_executable)
        .with_context(|| format!("`cargo build --{kind}={}` built no executable", target.name))
}

/// Runs rustc itself, so that errors name the file as the user did.
fn build_file(file: &Path, debug: bool) -> Result<Executable> {
    // Reports an unreadable file before the kernel is built.
    fs::read(file)?;
    let mut args: Vec<OsString> =
        ["--edition=2024", "--crate-name=main", "--target", toolchain::TARGET]
            .map(OsString::from)
            .into();
    args.push(format!("-Copt-level={}", if debug { 0 } else { 3 }).into());
    // One codegen unit lets LLVM inline the kernel's generic code.
    args.extend(["-C", if debug { "debuginfo=2" } else { "codegen-units=1" }].map(OsString::from));
    args.extend(build_kernel(debug)?.into_iter().map(OsString::from));
    let flags = std::env::var("RUSTFLAGS").unwrap_or_default();
    args.extend(flags.split_whitespace().map(OsString::from));

    let output_directory = TempDir::new()?;
    let path = output_directory.path().join("main");
    let mut rustc = toolchain::create_command("rustc");
    toolchain::wrapper::add_arguments(&mut rustc, &args)?;
    rustc.arg("-o").arg(&path).arg("--").arg(file).stderr(Stdio::inherit());
    // The full command line has a search path for each dependency, and would bury the diagnostics.
    subprocess::capture_stdout_as(&mut rustc, &format!("rustc {}", file.display()))?;
    Ok(Executable {
        name: get_file_stem(file),
        path,
        source: Some(file.into()),
        _temporary_directory: Some(output_directory),
    })
}

/// Builds the kernel, and returns the flags with which rustc finds it.
fn build_kernel(debug: bool) -> Result<Vec<String>> {
    let artifacts = Project::find_kernel()?.build("build", &["--lib".into()], debug)?;
    let kernel = artifacts.iter().find(|artifact| artifact.target.name == KERNEL);
    let files = (kernel.and_then(toolchain::get_library_files))
        .with_context(|| format!("`cargo build --lib` built no {KERNEL} library"))?;
    let extern_flags = files.map(|file| ["--extern".into(), format!("{KERNEL}={file}")]);
    // Cargo writes each crate to a directory of its own.
    let search_flags: BTreeSet<_> = (artifacts.iter().flat_map(|artifact| &artifact.filenames))
        .filter_map(|file| Some(format!("-Ldependency={}", file.parent()?)))
        .collect();
    Ok(extern_flags.into_iter().flatten().chain(search_flags).collect())
}

fn get_executable(Artifact { target, executable, .. }: Artifact) -> Option<Executable> {
    let (path, source) = (executable?.into(), Some(target.src_path.into()));
    Some(Executable { name: target.name, path, source, _temporary_directory: None })
}

fn get_file_stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().display().to_string()
}
