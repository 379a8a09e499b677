//! Building what runs.

use crate::conditions::System;
use crate::options::Options;
use crate::{fetch, in_checkout};
use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use xshell::{Cmd, Shell, cmd};

pub struct Programs {
    /// The `gokern` command.
    gokern: PathBuf,
    pub guest: PathBuf,
    pub peers: BTreeMap<System, Peer>,
    /// The servers, if the `http` workload is wanted.
    pub http_guest: Option<PathBuf>,
    pub http_peers: BTreeMap<System, Peer>,
    /// Of all that is not gokern's.
    pub versions: Vec<String>,
}

/// A static program, and the Linux that runs it.
pub struct Peer {
    pub program: PathBuf,
    pub init: PathBuf,
    pub kernel: PathBuf,
}

impl Programs {
    pub fn build(options: &Options) -> Result<Self> {
        let shell = Shell::new()?;
        eprintln!("building gokern and its workloads");
        shell.change_dir(in_checkout(""));
        let gokern = built_by(cmd!(shell, "cargo build --package gokern-boot"))?;
        shell.change_dir(in_checkout("bench/gokern"));
        let guest = built_by(cmd!(shell, "{gokern} cargo build --release"))?;
        let server = || built_by(cmd!(shell, "{gokern} cargo build --release -p bench-http"));
        let http_guest = options.wants("http").then(server).transpose()?;
        let qemu = cmd!(shell, "qemu-system-x86_64 --version").read()?;
        let qemu = qemu
            .split_whitespace()
            .nth(3)
            .context("`qemu-system-x86_64 --version` printed no version")?;

        let versions = vec![format!("QEMU {qemu}")];
        let [peers, http_peers] = Default::default();
        let mut programs = Self { gokern, guest, peers, http_guest, http_peers, versions };
        if options.systems != [System::Gokern] {
            programs.build_peers(&shell, options)?;
        }
        Ok(programs)
    }

    fn build_peers(&mut self, shell: &Shell, options: &Options) -> Result<()> {
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "the peers are built on x86_64 Linux only; pass `--systems gokern`"
        );
        let kernel = match &options.linux {
            Some(file) => fs_err::canonicalize(file)?,
            None => fetch::linux(shell)?,
        };
        let release = kernel.file_name().unwrap_or_default().to_string_lossy();
        self.versions.push(format!("Linux {}", release.trim_start_matches("vmlinuz-")));
        let init = static_rust(shell, "bench-init")?;

        for &system in &options.systems {
            let (program, version) = match system {
                System::Gokern => continue,
                System::Go => build_go(shell, "bench-go", ".")?,
                System::Tokio => build_rust(shell, "tokio")?,
            };
            self.versions.push(format!("{} {version}", system.name()));
            let peer = |program| Peer { program, init: init.clone(), kernel: kernel.clone() };
            self.peers.insert(system, peer(program));
            if options.wants("http") && system == System::Go {
                self.http_peers.insert(system, peer(build_go(shell, "bench-go-http", "./http")?.0));
            } else if options.wants("http") {
                let (program, version) = build_rust(shell, "hyper")?;
                self.versions.push(format!("hyper {version}"));
                self.http_peers.insert(system, peer(program));
            }
        }
        Ok(())
    }

    /// `gokern SUBCOMMAND` in the checkout, free of the host's Go settings.
    pub fn gokern(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.gokern);
        command.arg(subcommand).current_dir(in_checkout(""));
        for name in gokern_abi::settings::INHERITED {
            command.env_remove(name);
        }
        command
    }
}

fn build_go(shell: &Shell, name: &str, package: &str) -> Result<(PathBuf, String)> {
    let (go, program) = (fetch::go(shell)?, in_checkout("bench/target").join(name));
    eprintln!("building {name}");
    let _inside = shell.push_dir(in_checkout("bench/go"));
    cmd!(shell, "{go} build -buildvcs=false -o {program} {package}")
        .env("CGO_ENABLED", "0")
        .read()?;
    Ok((program, cmd!(shell, "{go} env GOVERSION").read()?.replace("go", "")))
}

/// The peer that is named after `library`, and that library's version.
fn build_rust(shell: &Shell, library: &str) -> Result<(PathBuf, String)> {
    let program = static_rust(shell, &format!("bench-{library}"))?;
    let id = cmd!(shell, "cargo pkgid {library}").read()?;
    Ok((program, id.rsplit('@').next().unwrap_or_default().into()))
}

fn static_rust(shell: &Shell, package: &str) -> Result<PathBuf> {
    eprintln!("building {package}");
    // Naming the target keeps the flag from procedural macros.
    let cargo = cmd!(shell, "cargo build --release --target x86_64-unknown-linux-gnu -p {package}");
    built_by(cargo.env("RUSTFLAGS", "-Ctarget-feature=+crt-static"))
}

/// The executable that a `cargo build` makes.
fn built_by(cargo: Cmd<'_>) -> Result<PathBuf> {
    let cargo = cargo.args(["--quiet", "--message-format=json-render-diagnostics"]);
    let json = cargo.read()?;
    let executable = |message| match message {
        Ok(Message::CompilerArtifact(artifact)) => artifact.executable,
        _ => None,
    };
    let last = Message::parse_stream(json.as_bytes()).filter_map(executable).last();
    Ok(last.with_context(|| format!("`{cargo}` built no executable"))?.into())
}
