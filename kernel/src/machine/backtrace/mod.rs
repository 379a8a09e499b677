//! Finding the calls on a stack that may be broken, and naming them.

mod calls;
mod walk;

pub use calls::{Backtrace, Calls};
pub use walk::Tip;
