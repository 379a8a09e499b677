//! A cargo package, and running cargo on it for the kernel's target.

use crate::{paths, source, toolchain};
use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Metadata, Package, Target};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The kernel's package and crate.
pub const KERNEL: &str = "gokern";

pub struct Project {
    pub package: Package,
    /// Where cargo runs, which decides the `.cargo/config.toml` that it reads.
    working_directory: PathBuf,
    target_directory: PathBuf,
}

impl Project {
    /// The innermost package that contains `directory`, if there is a manifest. At the root of
    /// gokern's own workspace, that is the kernel.
    pub fn find_enclosing(directory: &Path) -> Result<Option<Self>> {
        if !directory.ancestors().any(|directory| get_manifest_path(directory).exists()) {
            return Ok(None);
        }
        let workspace = read_workspace(directory)?;
        let find_package = |directory| {
            workspace
                .packages
                .iter()
                .find(|package| package.manifest_path == get_manifest_path(directory))
        };
        let package = (directory.ancestors().find_map(find_package))
            .or_else(|| find_kernel_package(&workspace))
            .with_context(|| {
                format!(
                    "{} is a workspace; run this in the directory of one of its packages",
                    directory.display()
                )
            })?;
        let dependencies = package.dependencies.iter();
        let mut workspaces =
            dependencies.filter_map(|dependency| dependency.path.as_ref()?.parent());
        if let Some(copy) = workspaces.find(|path| path.ends_with(source::COPY_DIRECTORY)) {
            source::refresh_copy(copy.as_ref())?;
        }
        Ok(Some(Self::new(package, &workspace, directory)))
    }

    pub fn find_current() -> Result<Self> {
        let directory = paths::get_current_directory()?;
        Self::find_enclosing(&directory)?.with_context(|| {
            format!(
                "there is no Cargo.toml in {} or above; `gokern new DIR` makes a package",
                directory.display()
            )
        })
    }

    /// The checkout's kernel when run in a checkout, and otherwise the embedded one.
    pub fn find_kernel() -> Result<Self> {
        let load_kernel = |directory: &Path| {
            let workspace = read_workspace(directory)?;
            let package = find_kernel_package(&workspace).context("the workspace has no kernel")?;
            Ok(Self::new(package, &workspace, directory))
        };
        load_kernel(&paths::get_current_directory()?)
            .or_else(|_: anyhow::Error| load_kernel(&source::get_cached_copy()?))
    }

    fn new(package: &Package, workspace: &Metadata, directory: &Path) -> Self {
        // Separate from host builds, which would otherwise rerun the build scripts.
        let target_directory = workspace.target_directory.join("gokern").into();
        Self { package: package.clone(), working_directory: directory.into(), target_directory }
    }

    pub fn is_kernel(&self) -> bool {
        self.package.name == KERNEL
    }

    /// Its binaries and examples.
    pub fn programs(&self) -> impl Iterator<Item = &Target> {
        self.package.targets.iter().filter(|target| target.is_bin() || target.is_example())
    }

    pub fn create_cargo_command(&self, subcommand: impl AsRef<OsStr>) -> Result<Command> {
        let mut cargo = toolchain::create_cargo_command()?;
        cargo.current_dir(&self.working_directory).env("CARGO_TARGET_DIR", &self.target_directory);
        cargo.arg(subcommand).arg("--manifest-path").arg(&self.package.manifest_path);
        if self.is_kernel() {
            // The checkout cannot name a runner itself, as gokern need not be installed.
            let runner = serde_json::to_string(&(paths::get_executable_path()?, "boot"))?;
            cargo.arg(format!("--config=target.{}.runner={runner}", toolchain::TARGET));
            cargo.arg("--features=programs");
        }
        Ok(cargo)
    }

    /// Runs cargo, showing its progress and errors, and returns what it built.
    pub fn build(&self, subcommand: &str, args: &[String], debug: bool) -> Result<Vec<Artifact>> {
        let mut cargo = self.create_cargo_command(subcommand)?;
        cargo.args(args).args((!debug).then_some("--release"));
        toolchain::collect_artifacts(cargo.stderr(Stdio::inherit()))
    }
}

fn get_manifest_path(directory: &Path) -> PathBuf {
    directory.join("Cargo.toml")
}

fn read_workspace(directory: &Path) -> Result<Metadata> {
    let mut cargo = toolchain::create_command("cargo");
    // A package's `rustc-wrapper` setting finds gokern only if it is on the PATH.
    cargo.current_dir(directory).env("RUSTC_WRAPPER", "");
    toolchain::read_metadata(&mut cargo, &["--no-deps"])
}

fn find_kernel_package(workspace: &Metadata) -> Option<&Package> {
    workspace.packages.iter().find(|package| package.name == KERNEL)
}
