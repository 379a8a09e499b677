//! The QEMU process, which never outlives the command.

use super::host;
use crate::subprocess;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::io::{FdFlags, fcntl_setfd};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

/// Global, so that a signal can end it. Whoever takes it out waits for its end.
pub static RUNNING: Mutex<Option<Child>> = Mutex::new(None);

/// Lets the next child process use `file`, by the number returned.
pub fn inherit(file: &impl AsFd) -> Result<RawFd> {
    fcntl_setfd(file, FdFlags::empty())?;
    Ok(file.as_fd().as_raw_fd())
}

/// Returns the two directions of its serial port.
pub fn start(mut qemu: Command) -> Result<(ChildStdin, ChildStdout)> {
    let prepare = || {
        // Ctrl-\ reaches the terminal's whole process group, and QEMU must outlive it.
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGQUIT, libc::SIG_IGN) };
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        Ok(())
    };
    // SAFETY: it only makes system calls, which is safe after `fork`.
    unsafe { qemu.pre_exec(prepare) };
    qemu.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut running = RUNNING.lock();
    let child = (qemu.spawn())
        .with_context(|| format!("cannot run `{}`", subprocess::format_command(&qemu)))
        .map_err(host::explain_qemu_error)?;
    let child = running.insert(child);
    child.stdin.take().zip(child.stdout.take()).context("QEMU has no standard streams")
}

/// For a QEMU that is ending by itself.
pub fn wait() -> Option<ExitStatus> {
    RUNNING.lock().take()?.wait().ok()
}

/// Ends what [`RUNNING`] holds.
pub fn kill(running: &mut Option<Child>) {
    if let Some(mut qemu) = running.take() {
        _ = qemu.kill().and_then(|()| qemu.wait());
    }
}
