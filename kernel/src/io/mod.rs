//! Standard input, and the errors of all input and output, in the manner of `std::io`.

mod error;
mod line;
pub(crate) mod stdin;

pub use error::{Error, ErrorKind, Result};
pub use stdin::{Lines, Stdin, stdin};
