//! Whether a test has passed.
//!
//! It passes only if it says that it returned and its boot then ends with status 0 or
//! goes on to the next test; or, for `#[should_panic]`, if the boot ends as a crash
//! with the expected text in the report.

use gokern_abi::status::CRASHED;

/// The boot's exit status, or why there is none. A boot that goes on counts as 0.
pub type Ending = Result<u8, String>;

/// What the program has said of one test.
pub struct Test {
    pub name: String,
    pub expected_panic: Option<String>,
    /// Whether with success.
    pub returned: Option<bool>,
    pub leaked: usize,
}

impl Test {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), expected_panic: None, returned: None, leaked: 0 }
    }

    /// Says why it failed, if it did. `errors` is its standard error.
    pub fn judge(&self, ending: Ending, errors: &str) -> Result<(), String> {
        Err(match (ending?, &self.expected_panic, self.returned) {
            (0, None, Some(true)) => match self.leaked {
                0 => return Ok(()),
                1 => "the test leaked 1 goroutine".into(),
                count => format!("the test leaked {count} goroutines"),
            },
            (CRASHED, Some(text), None) if before_backtraces(errors).contains(text) => {
                return Ok(());
            }
            (CRASHED, Some(text), None) => format!("the report did not contain {text:?}"),
            (_, Some(_), Some(_)) => "the test did not panic as expected".into(),
            (0, None, Some(false)) => "the test returned an error".into(),
            (CRASHED, ..) => "the test crashed".into(),
            (status, ..) => format!("the program exited with status {status} during the test"),
        })
    }
}

/// Backtraces name the test, and its name often holds the expected text.
fn before_backtraces(errors: &str) -> &str {
    errors.split_once("\n\ngoroutine ").map_or(errors, |(headline, _)| headline)
}
