//! Noticing that every goroutine is blocked, and that nothing can wake one.

use crate::machine::shutdown;
use crate::sched::observe::dump::Dump;
use crate::sched::state::global_queue::urgent_work_waits;
use crate::sched::state::{idle, processor};
use crate::sched::wake::{alarm, lines};
use core::fmt::{self, Write};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

/// The low half counts halted cores, and the high half wake-ups.
static HALTED: AtomicU64 = AtomicU64::new(0);
const WAKE_UP: u64 = 1 << 32;

/// Calls `halt`, unless this is the last core awake and nothing could wake any.
pub fn check_and(halt: impl FnOnce()) {
    let halted = HALTED.fetch_add(1, SeqCst) + 1;
    let all = processor::all();
    // A core that woke during the look could have taken the last work or alarm.
    if halted % WAKE_UP == all.len() as u64
        && !idle::work_waits()
        && all.iter().all(|p| !urgent_work_waits(p) && p.pinned.is_empty())
        && !all.iter().any(alarm::any_can_wake)
        && !lines::any_can_wake()
        && HALTED.load(SeqCst) == halted
    {
        shutdown::crash(write_report);
    }
    halt();
    HALTED.fetch_add(WAKE_UP - 1, SeqCst);
}

fn write_report(out: &mut dyn Write) -> fmt::Result {
    let mut dump = Dump::last();
    // SAFETY: `crash` has stopped the other cores, and none runs a goroutine.
    unsafe { dump.gather(core::iter::empty()) };
    dump.arrange();
    write!(out, "fatal error: all goroutines are asleep - deadlock!\n{}", dump.without_ages())
}
