//! Preemption does not promise latency. A goroutine may hold its P for 10 ms while
//! work waits, so a 1 ms sleep behind a fresh one takes about 10.

#![no_std]

mod common;

use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

pub(crate) fn main() {
    common::sleep_beside(Duration::from_millis(1), |done| while !done.load(Relaxed) {});
}
