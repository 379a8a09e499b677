//! One boot: QEMU runs until the kernel gives its verdict, and never longer.

use super::deadline::{Action, Deadline, TICK};
use super::debugger::Debugger;
use super::monitor::Monitor;
use super::options::Options;
use super::serial::{Heard, Line, Message};
use super::{disk, font, process, qemu, recording, relay, signals};
use crate::link::Linked;
use crate::{output, paths, subprocess};
use anyhow::{Error, Result, anyhow};
use fs_err::File;
use gokern_abi::recording::Notice;
use gokern_abi::serial::Stream;
use parking_lot::Mutex;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

/// What happened next.
pub enum Progress {
    Text(Stream, Vec<u8>),
    Exited(u8),
    TimedOut,
}

pub struct Session {
    line: Line,
    deadline: Deadline,
    monitor: Arc<Mutex<Monitor>>,
    debugger: Option<Debugger>,
    /// QEMU's program and arguments, for the error if it fails.
    command_line: String,
    has_card: bool,
    has_shallow_backlogs: bool,
}

impl Session {
    /// The first of `args` is the program's name.
    pub fn boot(
        program: &Linked,
        env: &[String],
        args: &[String],
        options: &Options,
    ) -> Result<Self> {
        let disk = make_disk(program, env, args, options)?;
        let mut qemu = qemu::command(options, &format!("/dev/fd/{}", process::inherit(&disk)?))?;
        let (monitor, _other_end) = Monitor::attach(&mut qemu)?;
        let monitor = Arc::new(Mutex::new(monitor));
        signals::watch();
        let debugger =
            options.gdb.then(|| Debugger::attach(&mut qemu, &program.elf)).transpose()?;
        let command_line = subprocess::format_command(&qemu);
        let (input, output) = process::start(qemu)?;
        recording::begin_boot(&args[0], &program.symbols, &monitor);
        Ok(Self {
            line: Line::new(input, output),
            deadline: Deadline::new(options.timeout),
            monitor,
            debugger,
            command_line,
            has_card: options.network.has_card(),
            has_shallow_backlogs: options.network.has_card(),
        })
    }

    /// Allows `timeout` from now.
    pub fn restart_clock(&mut self, timeout: Duration) {
        self.deadline.restart(timeout);
    }

    /// Waits for the machine. It is an error if it dies without a verdict. When time
    /// runs out, the kernel's dump comes as text before [`Progress::TimedOut`].
    pub fn next(&mut self) -> Result<Progress> {
        loop {
            let has_timed_out = self.deadline.has_timed_out();
            match self.line.next()? {
                // It is too late for a test to pass, or for the next to start.
                Some(Message::Text(Stream::Tests, _)) if has_timed_out => {}
                Some(Message::Text(stream, text)) => return Ok(Progress::Text(stream, text)),
                Some(Message::Exit(_)) if has_timed_out => return Ok(Progress::TimedOut),
                Some(Message::Exit(status)) => {
                    let is_in_time = !self.has_card || self.drain_network();
                    return Ok(if is_in_time {
                        Progress::Exited(status)
                    } else {
                        Progress::TimedOut
                    });
                }
                Some(Message::Notice(time, notice)) => self.on_notice(time, notice)?,
                None => match self.wait() {
                    Err(_) if self.deadline.has_timed_out() => return Ok(Progress::TimedOut),
                    waited => waited?,
                },
            }
        }
    }

    /// Returns false if time runs out first.
    fn drain_network(&self) -> bool {
        let qemu = process::RUNNING.lock().as_ref().map(std::process::Child::id);
        let describe = || self.monitor.lock().describe_user_network();
        qemu.is_none_or(|qemu| relay::drain(qemu, describe, || self.deadline.has_passed()))
    }

    fn on_notice(&mut self, time: u64, notice: Notice) -> Result<()> {
        recording::on_notice(time, notice);
        match notice {
            Notice::Ring { .. } => {}
            Notice::Quitting {} => self.deadline.on_answer(),
            Notice::AwaitsDebugger {} => {
                if let Some(Debugger { command, .. }) = &self.debugger {
                    self.monitor.lock().stop()?;
                    output::note(format_args!("waiting before `main`; attach with:\n  {command}"));
                }
                self.line.release_main()?;
            }
        }
        Ok(())
    }

    /// Waits a tick at most. It is an error if nothing more will come.
    fn wait(&mut self) -> Result<()> {
        match self.deadline.check(signals::take_dump_request(), self.line.has_kernel_started()) {
            Action::Wait => {}
            // If QEMU has gone, the end of its output says so.
            Action::SendNmi => _ = self.monitor.lock().send_nmi(),
            Action::GiveUp => return Err(anyhow!("the machine did not answer SIGQUIT")),
        }
        match self.line.listen(TICK) {
            Heard::Bytes => self.deepen_backlogs(),
            Heard::Nothing => {}
            Heard::End => return Err(self.explain_death()),
        }
        Ok(())
    }

    /// QEMU has its ports by its first output. If this fails, crowds are only slower.
    fn deepen_backlogs(&mut self) {
        if std::mem::take(&mut self.has_shallow_backlogs) {
            #[cfg(target_os = "linux")]
            let _ = process::RUNNING.lock().as_ref().map(super::network::deepen_backlogs);
        }
    }

    fn explain_death(&self) -> Error {
        let (when, why) = if self.line.has_kernel_started() {
            ("without a verdict", "it reset")
        } else {
            ("before the kernel started", "it reset, as a 32-bit --cpu does")
        };
        match process::wait() {
            Some(status) if !status.success() => anyhow!(
                "QEMU ended {when} ({status}); its command line was:\n  {}",
                self.command_line
            ),
            _ => anyhow!("the machine stopped {when}: {why}, or QEMU was told to quit"),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        recording::end_boot();
        process::kill(&mut process::RUNNING.lock());
    }
}

/// The file has no name, and so cannot be left behind.
fn make_disk(program: &Linked, env: &[String], args: &[String], options: &Options) -> Result<File> {
    // Without a font, the kernel draws nothing.
    let font = if options.display { font::encoded() } else { Vec::new() };
    let bundle = program.bundle(true, &font, &[env, &options.variables()].concat(), args);
    let image = disk::image(&program.stripped()?, &bundle, options.uefi)?;
    let mut file = paths::create_unnamed_file()?;
    file.write_all(&image)?;
    // An SD card has no other size.
    file.set_len(image.len().next_power_of_two() as u64)?;
    Ok(file)
}
