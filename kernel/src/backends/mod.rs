//! What other crates expect of a platform. A program only has to depend on them.

mod critical_section;
pub mod logger;
mod random;
