//! Go's toolchain and the Linux kernel, from the host's own package managers.

use crate::in_checkout;
use anyhow::{Context, Result};
use fs_err as fs;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const GO_SERIES: &str = "1.26";
const GO_PACKAGE: &str = "go-nocgo=1.26.3";
const LINUX_PACKAGE: &str = "linux-image-6.1.0-60-cloud-amd64";
/// Debian withdraws old kernels. This package depends on the current one.
const CURRENT_LINUX: &str = "linux-image-cloud-amd64";

/// What virtio-net needs, each after those that it needs itself.
const NETWORK_MODULES: [&str; 8] = [
    "drivers/virtio/virtio_ring.ko",
    "drivers/virtio/virtio.ko",
    "drivers/virtio/virtio_pci_legacy_dev.ko",
    "drivers/virtio/virtio_pci_modern_dev.ko",
    "drivers/virtio/virtio_pci.ko",
    "net/core/failover.ko",
    "drivers/net/net_failover.ko",
    "drivers/net/virtio_net.ko",
];

fn kept(name: &str) -> PathBuf {
    in_checkout("bench/target/peers").join(name)
}

/// The `go` command: the one fetched earlier, the `PATH`'s, or conda-forge's.
pub fn go(shell: &Shell) -> Result<PathBuf> {
    let prefix = kept("go");
    let fetched = prefix.join("bin/go");
    let is_right = |go: &PathBuf| {
        let version = cmd!(shell, "{go} env GOVERSION").read();
        version.is_ok_and(|version| version.starts_with(&format!("go{GO_SERIES}")))
    };
    if let Some(go) = [fetched.clone(), "go".into()].into_iter().find(is_right) {
        return Ok(go);
    }
    eprintln!("fetching {GO_PACKAGE}");
    shell.remove_path(&prefix)?;
    cmd!(shell, "micromamba create -q -y -p {prefix} -c conda-forge {GO_PACKAGE}")
        .read()
        .with_context(|| {
            format!("cannot fetch Go; put Go {GO_SERIES} or micromamba on the PATH")
        })?;
    Ok(fetched)
}

/// The kernel image, named after its release.
pub fn linux(shell: &Shell) -> Result<PathBuf> {
    let directory = kept("linux");
    if !directory.join("modules").exists() {
        shell.remove_path(&directory)?;
        download_linux(shell, &directory).context(
            "cannot fetch Debian's kernel; on Debian run `apt-get update`, and elsewhere pass \
             `--linux VMLINUZ`, a kernel with the serial console and virtio-net built in",
        )?;
    }
    let mut files = shell.read_dir(&directory)?.into_iter();
    let image = files.find(|file| file.file_name().is_some_and(is_image));
    image.with_context(|| format!("{} holds no kernel; remove it", directory.display()))
}

/// The names and contents of the modules that were fetched with `kernel`, in the order
/// to load them. Any other kernel has virtio-net built in.
pub fn network_modules(kernel: &Path) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let release = kernel.file_name().unwrap_or_default().to_string_lossy().replace("vmlinuz-", "");
    let directory = kept("linux/modules").join(release).join("kernel");
    let read = |path: &'static str| {
        let bytes = fs::read(directory.join(path))?;
        Ok((path.rsplit('/').next().unwrap_or(path), bytes))
    };
    NETWORK_MODULES.into_iter().filter(|_| directory.exists()).map(read).collect()
}

fn is_image(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"vmlinuz")
}

fn download_linux(shell: &Shell, directory: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(shell.create_dir(kept(""))?)?;
    let _inside = shell.push_dir(scratch.path());
    eprintln!("fetching {LINUX_PACKAGE}");
    if cmd!(shell, "apt-get download {LINUX_PACKAGE}").ignore_stderr().read().is_err() {
        let dependencies = cmd!(shell, "apt-cache depends {CURRENT_LINUX}").read()?;
        let current = dependencies.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        let current = current.with_context(|| format!("apt does not know {CURRENT_LINUX}"))?;
        eprintln!("that is not available; fetching {current}");
        cmd!(shell, "apt-get download {current}").read()?;
    }
    let archive = shell.read_dir(".")?;
    cmd!(shell, "dpkg-deb --extract {archive...} unpacked").read()?;
    let unpacked = scratch.path().join("unpacked");
    fs::rename(unpacked.join("lib/modules"), unpacked.join("boot/modules"))?;
    Ok(fs::rename(unpacked.join("boot"), directory)?)
}
