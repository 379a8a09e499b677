//! Tests that run the `gokern` command as users do, and so boot real programs.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "a panic gives the line")]

mod harness;

mod collector;
mod command;
mod diagnostics;
mod docs;
mod examples;
mod kernel;
mod machines;
mod network;
mod packages;
mod reports;
mod torture;
