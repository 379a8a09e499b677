//! The printing macros. One call's text is never interleaved with another's, and
//! they work anywhere, inside `no_preempt` and `stop_the_world` too.

use crate::machine::console;
use core::fmt::Arguments;
use gokern_abi::serial::Stream;

pub fn to_stdout(message: Arguments<'_>) {
    console::print(Stream::Stdout, message);
}

pub fn to_stderr(message: Arguments<'_>) {
    console::print(Stream::Stderr, message);
}

/// Prints to standard output.
#[macro_export]
macro_rules! print {
    ($($format:tt)*) => { $crate::output::to_stdout(::core::format_args!($($format)*)) };
}

/// Prints a line to standard output.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($format:tt)*) => { $crate::print!("{}\n", ::core::format_args!($($format)*)) };
}

/// Prints to standard error.
#[macro_export]
macro_rules! eprint {
    ($($format:tt)*) => { $crate::output::to_stderr(::core::format_args!($($format)*)) };
}

/// Prints a line to standard error.
#[macro_export]
macro_rules! eprintln {
    () => { $crate::eprint!("\n") };
    ($($format:tt)*) => { $crate::eprint!("{}\n", ::core::format_args!($($format)*)) };
}

/// Prints an expression and its value to standard error, and returns the value.
#[macro_export]
macro_rules! dbg {
    () => { $crate::eprintln!("[{}]", ::core::panic::Location::caller()) };
    ($value:expr $(,)?) => {
        match $value {
            value => {
                let (file, line, column) = (::core::file!(), ::core::line!(), ::core::column!());
                $crate::eprintln!("[{file}:{line}:{column}] {} = {:#?}", ::core::stringify!($value), &value);
                value
            }
        }
    };
    ($($value:expr),+ $(,)?) => { ($($crate::dbg!($value)),+,) };
}
