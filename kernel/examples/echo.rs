//! Reading lines parks only the reader: a clock keeps ticking on the same P.
//!
//! Type `crash` to see a crash hook run before the report.

#![no_std]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use gokern::prelude::*;

static TICKS: AtomicU32 = AtomicU32::new(0);

fn main() -> io::Result<()> {
    runtime::set_gomaxprocs(1);
    runtime::on_crash(|| eprintln!("crash hook: a motor would stop here"));
    go(|| {
        loop {
            sleep(Duration::from_millis(10));
            TICKS.fetch_add(1, Relaxed);
        }
    });

    println!("Type some lines, then Ctrl-D.");
    for line in io::stdin().lines() {
        let line = line?;
        assert!(line != "crash", "you asked for it");
        println!("read {line:?} after {} ticks", TICKS.swap(0, Relaxed));
    }
    println!("end of input");
    Ok(())
}
