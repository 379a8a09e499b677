//! The collector. No test here depends on the speed of the host: those in
//! `latency` need `--icount --smp 1`, and so are `#[ignore]`d.

#![no_std]

#[path = "../support/mod.rs"]
mod support;

mod barrier;
mod common;
mod containers;
mod destructors;
mod graph;
mod latency;
mod mutex;
mod objects;
mod pacing;
mod roots;
