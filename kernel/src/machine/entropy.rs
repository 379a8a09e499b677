//! Random bytes: BLAKE2s in counter mode, keyed once from the hardware.

use super::rtc;
use crate::arch::timestamp;
use crate::cpu::Lazy;
use blake2s_simd::{Hash, State};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use x86_64::instructions::random::RdRand;

/// Without RDRAND, how many device reads are timed. Each is credited a sixteenth of a bit.
const TIMINGS: usize = 4096;

static KEY: Lazy<Hash> = Lazy::new();
static BLOCKS_USED: AtomicU64 = AtomicU64::new(0);

pub fn fill(bytes: &mut [u8]) {
    let key = KEY.get_or(gather);
    for block in bytes.chunks_mut(blake2s_simd::OUTBYTES) {
        let counter = BLOCKS_USED.fetch_add(1, Relaxed).to_le_bytes();
        let hash = State::new().update(key.as_bytes()).update(&counter).finalize();
        block.copy_from_slice(&hash.as_bytes()[..block.len()]);
    }
}

pub fn word() -> u64 {
    let mut bytes = [0; 8];
    fill(&mut bytes);
    u64::from_le_bytes(bytes)
}

fn gather() -> Hash {
    let mut pool = State::new();
    let draws =
        RdRand::new().into_iter().flat_map(|cpu| (0..64).filter_map(move |_| cpu.get_u64()));
    let mut good_draws = 0;
    // Some CPUs have been known to report success and give all ones.
    for word in draws.filter(|&word| word != u64::MAX) {
        pool.update(&word.to_le_bytes());
        good_draws += 1;
    }
    let timings = if good_draws < 8 { TIMINGS } else { 1 };
    for _ in 0..timings {
        pool.update(&[rtc::read_register(0)]).update(&timestamp().to_le_bytes());
    }
    pool.finalize()
}
