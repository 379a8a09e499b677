//! The kernel's data structures that have no hardware in them.
//!
//! They live in a crate of their own so that the host can test them, and `loom`
//! can check the lock-free ones exactly as they ship.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod channel;
pub mod collector;
pub mod free_pages;
pub mod idle_set;
pub mod list;
pub mod run_queue;
pub mod selection;
pub mod size_class;
pub mod text_grid;
pub mod timer_heap;

#[cfg(not(test))]
use core::sync::atomic;
#[cfg(test)]
use loom::sync::atomic;
