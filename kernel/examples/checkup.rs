//! Puts a machine through its paces: every core, the clock, all memory and the
//! registers. It is the program to boot first on a new PC.

#![no_std]
#![expect(unused_attributes, reason = "the module is a program too")]

#[path = "registers.rs"]
mod registers;

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use gokern::prelude::*;

const MIB: usize = 1 << 20;

fn main() {
    cores_share_one_clock();
    memory_keeps_what_is_written();
    registers::main();
    println!("checkup passed");
}

fn cores_share_one_clock() {
    static PRESENT: AtomicU64 = AtomicU64::new(0);
    static LATEST: AtomicU64 = AtomicU64::new(0);
    let (cores, start) = (runtime::gomaxprocs(), Instant::now());
    let on_one_core = move || {
        while (PRESENT.fetch_or(1 << runtime::current_p(), SeqCst).count_ones() as usize) < cores {
            core::hint::spin_loop();
        }
        for _ in 0..1000 {
            let (latest, now) = (LATEST.load(SeqCst), start.elapsed().as_nanos() as u64);
            assert!(now >= latest, "time ran backward by {} ns", latest - now);
            LATEST.fetch_max(now, SeqCst);
        }
        sleep(Duration::from_millis(20));
    };
    let goroutines: Vec<_> = (0..cores).map(|_| go(on_one_core)).collect();
    goroutines.into_iter().for_each(gokern::JoinHandle::join);
    println!("{cores} cores ran at once and kept one time, in {} ms", start.elapsed().as_millis());
}

/// Marks both ends of every block, which shows up memory that is missing or aliased.
fn memory_keeps_what_is_written() {
    assert!(black_box(vec![0u8; MIB]).iter().all(|&byte| byte == 0), "zeroed memory is dirty");
    let words = MIB / size_of::<usize>();
    let mut blocks = Vec::new();
    while runtime::memory().free > 8 * MIB {
        let mut block = Vec::<usize>::new();
        if block.try_reserve_exact(words).is_err() {
            break;
        }
        block.push(blocks.len());
        block.spare_capacity_mut()[words - 2].write(!blocks.len());
        blocks.push(block);
    }
    for (number, block) in black_box(&mut blocks).iter_mut().enumerate() {
        // SAFETY: the loop above wrote this word.
        let last = unsafe { block.spare_capacity_mut()[words - 2].assume_init() };
        assert_eq!((block[0], last), (number, !number), "block {number} changed");
    }
    println!("{} MiB kept their marks", blocks.len());
}
