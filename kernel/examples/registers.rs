//! An IPI can land between any two instructions, so every register must survive it,
//! even when the goroutine resumes on another core.

#![no_std]

#[path = "common/register_file.rs"]
mod register_file;

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use gokern::prelude::*;
use register_file::{RegisterFile, Vectors};

pub(crate) fn main() {
    runtime::set_gomaxprocs(2);
    let (vectors, before) = (Vectors::widest(), runtime::stats());
    let preemptions = move || (runtime::stats() - before).async_preemptions;
    let migrations = Arc::new(AtomicUsize::new(0));

    let spawn = |seed| {
        let migrations = migrations.clone();
        go(move || {
            let loaded = RegisterFile::random(seed, vectors);
            while preemptions() < 20 || (runtime::gomaxprocs() > 1 && migrations.load(Relaxed) < 3)
            {
                let p = runtime::current_p();
                assert_eq!(loaded.hold_for(1_000_000), loaded);
                migrations.fetch_add((runtime::current_p() != p).into(), Relaxed);
            }
        })
    };
    [1, 2, 3].map(spawn).into_iter().for_each(gokern::JoinHandle::join);
    let (preemptions, migrations) = (preemptions(), migrations.load(Relaxed));
    println!(
        "general, x87 and {vectors:?} registers bit-identical after {preemptions} IPIs and {migrations} migrations"
    );
}
