//! A running `gokern` command, read line by line.

use anyhow::{Context, Result, anyhow};
use std::io::{BufRead, BufReader};
use std::iter;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How many lines an error shows.
const LINES_SHOWN: usize = 30;

pub struct Guest {
    gokern: Child,
    /// Its program and arguments, for errors.
    command_line: String,
    lines: Receiver<String>,
    timeout: Duration,
}

impl Guest {
    /// `timeout` is how long each [`Self::read_until`] may take.
    pub fn start(mut command: Command, timeout: Duration) -> Result<Self> {
        let (output, writer) = std::io::pipe()?;
        let words = iter::once(command.get_program()).chain(command.get_args());
        let command_line = Vec::from_iter(words).join(" ".as_ref()).display().to_string();
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let gokern = command.spawn().with_context(|| format!("cannot run `{command_line}`"))?;
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).trim_end().into()))
        });
        Ok(Self { gokern, command_line, lines, timeout })
    }

    /// Waits for a line that starts with `marker`. Returns the lines before it, and its rest.
    pub fn read_until(&mut self, marker: &str) -> Result<(Vec<String>, String)> {
        let (start, mut before) = (Instant::now(), Vec::new());
        let problem = loop {
            let left = self.timeout.checked_sub(start.elapsed()).ok_or(RecvTimeoutError::Timeout);
            match left.and_then(|left| self.lines.recv_timeout(left)) {
                Ok(line) => match line.strip_prefix(marker) {
                    Some(rest) => return Ok((before, rest.trim().into())),
                    None => before.push(line),
                },
                Err(RecvTimeoutError::Timeout) => break format!("hung for {:?}", self.timeout),
                Err(RecvTimeoutError::Disconnected) => {
                    break format!("ended early ({})", self.gokern.wait()?);
                }
            }
        };
        // A crash report gives its reason first, and a hang's clue comes last.
        if before.len() > LINES_SHOWN {
            before.splice(LINES_SHOWN / 2..before.len() - LINES_SHOWN / 2, ["...".into()]);
        }
        Err(anyhow!("`{}` {problem}\n{}", self.command_line, before.join("\n")))
    }
}

impl Drop for Guest {
    /// `gokern` ends its QEMU before it dies of this signal.
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process};
        if matches!(self.gokern.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.gokern), Signal::TERM);
            let _ = self.gokern.wait();
        }
    }
}

#[test]
fn a_failure_or_a_hang_is_explained() {
    let error_of = |script, timeout| {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]);
        Guest::start(shell, timeout).unwrap().read_until("samples").unwrap_err().to_string()
    };
    let failure = error_of("echo wrong sum >&2; exit 2", Duration::from_secs(60));
    let expected = "`sh -c echo wrong sum >&2; exit 2` ended early (exit status: 2)\nwrong sum";
    assert_eq!(failure, expected);
    let hang = error_of("exec sleep 60", Duration::from_millis(50));
    assert_eq!(hang, "`sh -c exec sleep 60` hung for 50ms\n");
}

#[test]
fn a_missing_program_is_named() {
    let mut command = Command::new("/no/such/gokern");
    command.arg("boot");
    let error = Guest::start(command, Duration::ZERO).err().unwrap();
    assert_eq!(error.to_string(), "cannot run `/no/such/gokern boot`");
}
