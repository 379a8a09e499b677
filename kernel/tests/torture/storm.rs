//! What is done to the workers.

use crate::progress::Progress;
use crate::setting;
use crate::support::us;
use crate::verdict::check;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use fastrand::Rng;
use gokern::prelude::*;
use gokern::runtime::debug::{self, LiveView};

/// Whether the storm opens live views. They read the host's input, so no run replays.
pub fn watches() -> bool {
    setting("LIVE", 0) != 0
}

pub fn rage(mut random: Rng, progress: &Progress, is_over: &AtomicBool) {
    let (cores, mut view) = (runtime::num_cpu(), None);
    let watches = watches();
    while !is_over.load(SeqCst) {
        match random.u16(..1000) {
            0 => check!(runtime::dump_goroutines().contains("\"storm 0\" [running")),
            1 => check!(runtime::leaked_goroutines().is_empty()),
            // While a view is open, every P traces.
            2..4 if watches && view.is_none() => view = Some(LiveView::open("")),
            4..10 => view = None,
            10..50 => runtime::set_gomaxprocs(random.usize(1..=2 * cores)),
            50..300 => runtime::stop_the_world(|| {
                progress.tick();
                black_box(vec![0_u8; random.usize(..5000)]);
            }),
            300..500 => sleep(us(random.u64(..200))),
            _ => debug::signal(random.usize(..cores)),
        }
    }
}

/// For an urgent goroutine: each time it wakes, an IPI stops another wherever that is.
pub fn heckle(mut random: Rng, is_over: &AtomicBool) {
    let longest = setting("NAP_US", 300) * 1000;
    while !is_over.load(SeqCst) {
        sleep(Duration::from_nanos(random.u64(longest / 2..=longest)));
    }
}
