//! A loop that calls nothing has no prologue check, so only an IPI can stop it.
//! With `GODEBUG=asyncpreemptoff=1` this hangs, as it did before Go 1.14.

#![no_std]

mod common;

use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

pub(crate) fn main() {
    common::sleep_beside(Duration::from_millis(50), |done| while !done.load(Relaxed) {});
}
