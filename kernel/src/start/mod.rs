//! The top of the kernel: boot order, interrupt routing, and calling `main`.

mod boot;
mod main;
mod summary;
mod tests;
mod wiring;
