//! Following one test program through its boots, and reporting as `cargo test` does.

use super::verdict::{Ending, Test};
use crate::machine::{Progress, Session};
use anyhow::{Context, Result, bail};
use gokern_abi::serial::Stream;
use gokern_abi::status::TIMED_OUT;
use gokern_abi::test_events::Event;
use std::time::Duration;

/// For each test, unless `--timeout` says otherwise, and at least this for a boot.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// What `cargo test` exits with.
const FAILED: u8 = 101;

/// One test program's results so far.
#[derive(Default)]
pub struct Suite {
    echo: bool,
    timeout: Duration,
    /// How many tests are selected, and how many filtered out.
    planned: Option<(usize, usize)>,
    current: Option<Test>,
    /// What was printed since the current test, or the boot, began.
    transcript: Vec<u8>,
    /// The part of that on standard error.
    errors: Vec<u8>,
    passed: usize,
    ignored: usize,
    /// Each one's name and transcript.
    failures: Vec<(String, String)>,
    timed_out: bool,
}

impl Suite {
    pub fn new(echo: bool, timeout: Option<Duration>) -> Self {
        Self { echo, timeout: timeout.unwrap_or(DEFAULT_TIMEOUT), ..Self::default() }
    }

    /// How many tests have their verdict.
    pub fn done(&self) -> usize {
        self.passed + self.ignored + self.failures.len()
    }

    pub fn is_finished(&self) -> bool {
        self.planned.is_some_and(|(selected, _)| self.done() >= selected)
    }

    /// A test is charged neither for the boot before it nor for what follows its return.
    fn patience(&self) -> Duration {
        let is_in_test = self.current.as_ref().is_some_and(|test| test.returned.is_none());
        if is_in_test { self.timeout } else { self.timeout.max(DEFAULT_TIMEOUT) }
    }

    /// Follows one boot to its end.
    pub fn follow(&mut self, mut session: Session) -> Result<()> {
        session.restart_clock(self.patience());
        let (done_before, mut event) = (self.done(), Vec::new());
        let ending = loop {
            match session.next() {
                Ok(Progress::Text(Stream::Tests, text)) => {
                    for byte in text {
                        if char::from(byte) != Event::END {
                            event.push(byte);
                            continue;
                        }
                        let line = String::from_utf8(std::mem::take(&mut event))?;
                        self.note(Event::parse(&line).context("the test program is garbled")?)?;
                        session.restart_clock(self.patience());
                    }
                }
                Ok(Progress::Text(stream, text)) => self.record(stream, &text)?,
                Ok(Progress::Exited(status)) => break Ok(status),
                Ok(Progress::TimedOut) => {
                    self.timed_out = true;
                    break Err(format!("timed out after {:?}", self.patience()));
                }
                Err(error) => break Err(error.to_string()),
            }
        };
        let is_clean = ending == Ok(0)
            && self.planned.is_some_and(|(selected, _)| selected == 0 || self.done() > done_before);
        if self.current.is_none() && !is_clean {
            let why = ending.map_or_else(|why| why, |status| format!("exit status {status}"));
            bail!(
                "the test program ran no test: {why}\n{}",
                String::from_utf8_lossy(&self.transcript)
            );
        }
        self.conclude(ending)
    }

    fn record(&mut self, stream: Stream, text: &[u8]) -> Result<()> {
        if stream == Stream::Stderr {
            self.errors.extend(text);
        }
        if self.echo {
            return crate::commands::print(text);
        }
        self.transcript.extend(text);
        Ok(())
    }

    fn note(&mut self, event: Event<'_>) -> Result<()> {
        match (event, &mut self.current) {
            (Event::Planned(selected, filtered), _) => {
                if self.planned.replace((selected, filtered)).is_none() {
                    say!("\nrunning {selected} test{}\n", if selected == 1 { "" } else { "s" });
                }
            }
            (Event::Ignored(name, reason), _) => {
                self.conclude(Ok(0))?;
                self.ignored += 1;
                say!(
                    "test {name} ... ignored{}{reason}\n",
                    if reason.is_empty() { "" } else { ", " }
                );
            }
            (Event::Started(name), _) => {
                self.conclude(Ok(0))?;
                self.current = Some(Test::new(name));
            }
            (Event::ShouldPanic(text), Some(test)) => test.expected_panic = Some(text.into()),
            (Event::Returned(success), Some(test)) => test.returned = Some(success),
            (Event::Leaked(count), Some(test)) => test.leaked = count,
            (_, None) => bail!("the test program reported on a test that it had not started"),
        }
        Ok(())
    }

    /// Judges the current test, and says how it went.
    fn conclude(&mut self, ending: Ending) -> Result<()> {
        let (transcript, errors) =
            (std::mem::take(&mut self.transcript), std::mem::take(&mut self.errors));
        let Some(test) = self.current.take() else { return Ok(()) };
        let verdict = test.judge(ending, &String::from_utf8_lossy(&errors));
        let kind = if test.expected_panic.is_some() { " - should panic" } else { "" };
        say!("test {}{kind} ... {}\n", test.name, if verdict.is_ok() { "ok" } else { "FAILED" });
        match verdict {
            Ok(()) => self.passed += 1,
            Err(why) => {
                let transcript = String::from_utf8_lossy(&transcript);
                self.failures.push((test.name, format!("{transcript}note: {why}")));
            }
        }
        Ok(())
    }

    pub fn summarise(&self, elapsed: Duration) -> Result<u8> {
        let Self { passed, ignored, failures, .. } = self;
        if !failures.is_empty() {
            say!("\nfailures:\n");
            for (name, transcript) in failures {
                say!("\n---- {name} stdout ----\n{transcript}\n");
            }
            say!("\nfailures:\n");
            for (name, _) in failures {
                say!("    {name}\n");
            }
        }
        let (failed, (_, filtered)) = (failures.len(), self.planned.unwrap_or_default());
        say!(
            "\ntest result: {}. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; \
             {filtered} filtered out; finished in {:.2}s\n\n",
            if failed == 0 { "ok" } else { "FAILED" },
            elapsed.as_secs_f64(),
        );
        Ok(match failed {
            0 => 0,
            _ if self.timed_out => TIMED_OUT,
            _ => FAILED,
        })
    }
}
