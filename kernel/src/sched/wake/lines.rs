//! Interrupt lines, as the scheduler sees them: who waits on each, and which have fired.
//!
//! A handler can touch no run queue. So it marks its line and flags its P as a due
//! alarm does, and whichever P sees to that flag wakes the line's goroutines.

use super::ready::WaitQueue;
use crate::cpu::{SpinGuard, SpinLock};
use crate::sched::state::processor::Local;
use crate::sched::sysmon;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

const COUNT: usize = u32::BITS as usize;

static WAITERS: [SpinLock<WaitQueue>; COUNT] = [const { SpinLock::new(WaitQueue::new()) }; _];
/// A bit for each line that has fired since its goroutines were last woken.
static FIRED: AtomicU32 = AtomicU32::new(0);
/// How many goroutines are inside [`expecting`].
static EXPECTANT: AtomicU32 = AtomicU32::new(0);

/// Something that an interrupt handler signals. The numbers run from 0 to 31.
#[derive(Clone, Copy)]
pub struct Line(pub u8);

impl Line {
    /// For a handler, once it has made visible what the goroutines wait for.
    pub fn signal(self, p: Local<'_>) {
        FIRED.fetch_or(1 << self.0, SeqCst);
        sysmon::announce_wakeups(p);
    }

    /// A goroutine checks its condition under this lock, and parks unlocking it.
    pub fn waiters(self) -> SpinGuard<'static, WaitQueue> {
        WAITERS[usize::from(self.0)].lock()
    }
}

/// Wakes the goroutines of every line that has fired. The caller has lowered the flag.
pub(in crate::sched) fn wake_fired() {
    if FIRED.load(SeqCst) != 0 {
        let fired = FIRED.swap(0, SeqCst);
        for (_, waiters) in (0..).zip(&WAITERS).filter(|(line, _)| fired & 1 << line != 0) {
            let woken = core::mem::take(&mut *waiters.lock());
            woken.wake_all();
        }
    }
}

/// Calls `wait`, which something outside the machine may end. Meanwhile there is no
/// deadlock. A goroutine that only passes events on to others waits without this.
#[inline]
pub fn expecting<T>(wait: impl FnOnce() -> T) -> T {
    EXPECTANT.fetch_add(1, SeqCst);
    let result = wait();
    EXPECTANT.fetch_sub(1, SeqCst);
    result
}

/// Whether an interrupt could let the program go on.
pub(in crate::sched) fn any_can_wake() -> bool {
    EXPECTANT.load(SeqCst) != 0
}
