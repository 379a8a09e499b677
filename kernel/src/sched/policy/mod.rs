//! What a P does next: run which goroutine, steal, halt, wait out a pause, or pack stacks.

mod deadlock;
pub mod packing;

pub mod pause;

mod search;

pub mod schedule;
