//! Channels and the rest of the API. No test here depends on the speed of the host.

#![no_std]

#[path = "../support/mod.rs"]
mod support;

mod channels;
mod context;
mod library;
mod recover;
mod select;
mod sync;
mod timers;
