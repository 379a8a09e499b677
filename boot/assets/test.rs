//! The `test` crate of gokern's sysroot: the names that `#[test]` expands to.
//! The kernel runs the tests.

#![no_std]
#![allow(missing_docs, reason = "rustc dictates every name")]

extern crate alloc;

use alloc::string::String;
use core::fmt::Debug;

pub use TestFn::StaticTestFn;
pub use TestName::StaticTestName;

pub struct TestDescAndFn {
    pub desc: TestDesc,
    pub testfn: TestFn,
}

pub struct TestDesc {
    pub name: TestName,
    pub ignore: bool,
    pub ignore_message: Option<&'static str>,
    pub source_file: &'static str,
    pub start_line: usize,
    pub start_col: usize,
    pub end_line: usize,
    pub end_col: usize,
    pub compile_fail: bool,
    pub no_run: bool,
    pub should_panic: ShouldPanic,
    pub test_type: TestType,
}

pub enum TestName {
    StaticTestName(&'static str),
}

pub enum TestFn {
    StaticTestFn(fn() -> Result<(), String>),
}

pub enum ShouldPanic {
    No,
    Yes,
    YesWithMessage(&'static str),
}

pub enum TestType {
    UnitTest,
    IntegrationTest,
    Unknown,
}

/// What a test may return.
pub trait Outcome {
    fn into_result(self) -> Result<(), String>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl<T: Outcome, E: Debug> Outcome for Result<T, E> {
    fn into_result(self) -> Result<(), String> {
        self.map_err(|error| alloc::format!("Error: {error:?}"))?.into_result()
    }
}

pub fn assert_test_result(outcome: impl Outcome) -> Result<(), String> {
    outcome.into_result()
}

unsafe extern "Rust" {
    safe fn gokern_run_tests(tests: &[&TestDescAndFn]);
}

/// What the generated `main` returns. The kernel reports each test's result itself.
pub type ExitCode = ();

pub fn test_main_env_args(tests: &[&TestDescAndFn]) -> ExitCode {
    gokern_run_tests(tests);
}
