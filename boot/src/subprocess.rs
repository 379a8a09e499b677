//! Running other programs, with errors that give the command line.

use anyhow::{Context, Result, ensure};
use std::iter;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

/// The program and arguments of `command`, quoted for a shell.
pub fn format_command(command: &Command) -> String {
    let words = iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).expect("only a NUL byte cannot be quoted")
}

/// Runs `command` and returns its standard output. A non-zero exit status is an error.
pub fn capture_stdout(command: &mut Command) -> Result<Vec<u8>> {
    let command_line = format_command(command);
    capture_stdout_as(command, &command_line)
}

/// Like [`capture_stdout`], but errors show `command_line` instead of every argument.
pub fn capture_stdout_as(command: &mut Command, command_line: &str) -> Result<Vec<u8>> {
    let Output { status, stdout, stderr } =
        command.output().with_context(|| format!("cannot run `{command_line}`"))?;
    let message =
        format!("`{command_line}` failed ({status})\n{}", String::from_utf8_lossy(&stderr));
    ensure!(status.success(), "{}", message.trim_end());
    Ok(stdout)
}

/// Replaces this process with `command`. Returns only on failure.
pub fn exec(command: &mut Command) -> Result<!> {
    Err(command.exec()).with_context(|| format!("cannot run `{}`", format_command(command)))
}

/// Whether `error` came from starting a program that is not on the `PATH`.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<std::io::Error>();
    error.is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_gives_the_command_line_the_status_and_stderr() {
        let mut shell = Command::new("sh");
        let error = capture_stdout(shell.args(["-c", "echo reason >&2; exit 3"])).unwrap_err();
        let expected = "`sh -c 'echo reason >&2; exit 3'` failed (exit status: 3)\nreason";
        assert_eq!(error.to_string(), expected);
        assert!(!is_not_found(&error));
    }

    #[test]
    fn a_missing_program_is_named_with_its_arguments() {
        let error = capture_stdout(Command::new("/no/such/program").arg("build")).unwrap_err();
        assert_eq!(error.to_string(), "cannot run `/no/such/program build`");
        assert!(is_not_found(&error));
    }
}
