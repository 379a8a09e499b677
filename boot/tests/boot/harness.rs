//! Running `gokern`, with a deadline, and judging both its output and its status.

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use std::ffi::OsStr;
use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Covers a first build of the sysroot, the loader and the kernel.
const DEADLINE: Duration = Duration::from_secs(900);

/// The root of the workspace.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

/// A build folder that outlives the test, to spare the next run its dependencies.
pub fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// `gokern` with these arguments, at the root, free of the host's Go settings.
pub fn gokern(args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gokern"));
    command.args(args).current_dir(root());
    for name in gokern_abi::settings::INHERITED {
        command.env_remove(name);
    }
    command
}

/// A program in a file of its own.
pub struct Program {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Program {
    /// `items` start on line 3, after the usual two.
    pub fn new(items: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("program.rs");
        std::fs::write(&path, format!("#![no_std]\nuse gokern::prelude::*;\n{items}\n")).unwrap();
        Self { path, _folder: folder }
    }

    /// `gokern run` on it, with `options`.
    pub fn command(&self, options: &[&str]) -> Command {
        let mut command = gokern(["run"]);
        command.arg(&self.path).args(options);
        command
    }

    pub fn run(&self, options: &[&str]) -> Outcome {
        run(&mut self.command(options))
    }
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

/// What a command has printed and, once it has ended by itself, its status.
#[derive(Default)]
pub struct Outcome {
    command: String,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub status: Option<i32>,
}

impl Outcome {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    pub fn errors(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into()
    }

    /// Requires status 0, and `marker` on the last line of the output.
    #[track_caller]
    pub fn ends_with(self, marker: &str) -> Self {
        let has_marker =
            self.text().trim_end().lines().next_back().is_some_and(|line| line.contains(marker));
        assert!(self.status == Some(0) && has_marker, "expected status 0 after {marker:?}\n{self}");
        self
    }

    /// Requires `status`, and each of `texts` on standard error, in order.
    #[track_caller]
    pub fn fails_with(self, status: i32, texts: &[&str]) -> Self {
        let is_as_expected =
            self.status == Some(status) && first_missing(&self.errors(), texts).is_none();
        assert!(is_as_expected, "expected status {status} after {texts:?}\n{self}");
        self
    }

    /// Requires status 0, and each of `texts` on standard error, in order.
    #[track_caller]
    pub fn succeeds_with(self, texts: &[&str]) -> Self {
        self.fails_with(0, texts)
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.succeeds_with(&[])
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, .. } = self;
        write!(
            f,
            "{command}\nstatus: {status:?}\n--- stdout\n{}\n--- stderr\n{}",
            self.text(),
            self.errors()
        )
    }
}

/// Requires each of `texts` in `output`, in order.
#[track_caller]
pub fn assert_has(output: &str, texts: &[&str]) {
    if let Some(text) = first_missing(output, texts) {
        panic!("expected {text:?}, of {texts:?}, in:\n{output}");
    }
}

fn first_missing<'a>(output: &str, texts: &[&'a str]) -> Option<&'a str> {
    texts.iter().try_fold(output, |rest, &text| Ok(rest.split_once(text).ok_or(text)?.1)).err()
}

/// The number that follows `before` in `output`.
#[track_caller]
pub fn number_after(output: &str, before: &str) -> u64 {
    let digits = output.split_once(before).and_then(|(_, rest)| rest.split(' ').next());
    digits
        .and_then(|digits| digits.parse().ok())
        .unwrap_or_else(|| panic!("no {before:?} in:\n{output}"))
}

/// A command in a process group of its own, which is killed if the test fails.
pub struct Running {
    child: Child,
    /// Each with whether it came on standard output.
    chunks: Receiver<(bool, Vec<u8>)>,
    started: Instant,
    outcome: Outcome,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn().unwrap();
        let (sender, chunks) = mpsc::channel();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        for (is_stdout, mut pipe) in
            [(true, Box::new(stdout) as Box<dyn Read + Send>), (false, Box::new(stderr))]
        {
            let sender = sender.clone();
            std::thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(len @ 1..) = pipe.read(&mut buffer)
                    && sender.send((is_stdout, buffer[..len].to_vec())).is_ok()
                {}
            });
        }
        let outcome = Outcome { command: format!("{command:?}"), ..Outcome::default() };
        Self { child, chunks, started: Instant::now(), outcome }
    }

    /// Waits until `marker` has appeared on standard output.
    #[track_caller]
    pub fn wait_for(&mut self, marker: &str) -> &mut Self {
        while !self.outcome.text().contains(marker) {
            assert!(self.read_before_deadline(), "it ended before {marker:?}\n{}", self.outcome);
        }
        self
    }

    /// Waits for a whole line of standard error that contains `marker`, and returns it.
    #[track_caller]
    pub fn error_line_with(&mut self, marker: &str) -> String {
        loop {
            let errors = self.outcome.errors();
            let mut lines = errors.split_inclusive('\n');
            if let Some(line) = lines.find(|line| line.contains(marker) && line.ends_with('\n')) {
                return line.trim().into();
            }
            assert!(self.read_before_deadline(), "it ended before {marker:?}\n{}", self.outcome);
        }
    }

    /// Requires that it runs on in silence for `duration`.
    #[track_caller]
    pub fn hangs_for(&mut self, duration: Duration) -> &mut Self {
        assert_eq!(
            self.read(duration),
            Err(RecvTimeoutError::Timeout),
            "expected a hang\n{}",
            self.outcome
        );
        self
    }

    /// Writes to its standard input.
    pub fn send(&mut self, input: &[u8]) -> &mut Self {
        self.child.stdin.as_mut().unwrap().write_all(input).unwrap();
        self
    }

    /// Signals the command alone, not its children.
    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Signals the command and its children, as a terminal does.
    pub fn signal_group(&mut self, signal: Signal) -> &mut Self {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Closes its input, waits for its end, and requires that no QEMU is left.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        drop(self.child.stdin.take());
        while self.read_before_deadline() {}
        self.outcome.status = self.child.wait().unwrap().code();
        let is_left = test_kill_process_group(Pid::from_child(&self.child)).is_ok();
        assert!(!is_left, "a process was left behind\n{}", self.outcome);
        std::mem::take(&mut self.outcome)
    }

    /// Returns whether there was more to read.
    #[track_caller]
    fn read_before_deadline(&mut self) -> bool {
        let read = self.read(DEADLINE.saturating_sub(self.started.elapsed()));
        assert_ne!(read, Err(RecvTimeoutError::Timeout), "past the deadline\n{}", self.outcome);
        read.is_ok()
    }

    fn read(&mut self, patience: Duration) -> Result<(), RecvTimeoutError> {
        let (is_stdout, chunk) = self.chunks.recv_timeout(patience)?;
        if is_stdout { &mut self.outcome.stdout } else { &mut self.outcome.stderr }.extend(chunk);
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
