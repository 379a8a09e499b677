//! Goroutines on bare metal, preempted as in Go.
//!
//! ```
//! #![no_std]
//! use gokern::prelude::*;
//!
//! fn main() {
//!     runtime::set_gomaxprocs(1);
//!     let start = Instant::now();
//!     go(|| loop {});
//!     sleep(Duration::from_millis(50));
//!     println!("woke after {:?}", start.elapsed());
//! }
//! ```
//!
//! A program needs no attributes and no yield points. `gokern run` builds and boots it.

#![no_std]
#![cfg(target_os = "none")]
#![feature(alloc_error_handler, lang_items, panic_can_unwind)]
// For `gc::Trace`, which types without a `Gc` get with no derive.
#![feature(allow_internal_unstable, auto_traits, marker_trait_attr, negative_impls)]
#![feature(ptr_metadata, specialization)]
#![expect(incomplete_features, reason = "the collector asks whether a type derives `Trace`")]
#![expect(internal_features, reason = "a plain `fn main` needs the `start` item")]

extern crate alloc;

// The kernel's layers, from the bottom up, a paragraph each. A module names only those of
// earlier paragraphs, as `boot/tests/layers.rs` checks.
mod arch;

mod cpu;

mod memory;

mod machine;

mod sched;

// From here on, what programs use.
mod allocator;
pub mod collections;
pub mod env;
mod instant;
#[doc(hidden)]
pub mod output;
mod panic;

pub mod channel;
mod diagnostics;

pub mod context;

pub mod sync;

pub mod io;
mod scope;
pub mod time;

pub mod gc;
pub mod hw;

pub mod runtime;

mod backends;
pub mod net;
pub mod prelude;

// What calls programs.
mod start;

pub use channel::{Receiver, Select, Sender, chan};
pub use context::{Cancel, Context};
pub use panic::{Panic, recover};
pub use sched::park::yield_now;
pub use sched::spawn::{Builder, go};
pub use sched::task::JoinHandle;
pub use scope::{Scope, ScopedJoinHandle, scope};
pub use {libm, log};
