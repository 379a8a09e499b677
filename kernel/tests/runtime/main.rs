//! Preemption, scheduling and memory. No test here depends on the speed of the host.

#![no_std]

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/heap.rs"]
mod heap_support;

mod bytes;
mod heap;
mod lanes;
mod packing;
mod preemption;
mod remapping;
mod scattered_frames;
mod scheduling;
mod stacks;
mod world;
