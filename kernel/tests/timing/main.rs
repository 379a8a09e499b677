//! Tests about time. They need `--icount --smp 1`, and so are `#[ignore]`d.

#![no_std]

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/heap.rs"]
mod heap_support;

mod fairness;
mod large_blocks;
mod sysmon;
mod timers;
mod urgent;
