//! Taking turns with the goroutines that a batch of frames wakes.
//!
//! A quick handler spends most of its time under the network's lock. A second core would
//! only queue for it, and so would an interrupt for each new frame. So the handlers get a
//! turn on this core, with the card muted, and the next batch waits until they are done.
//!
//! Turns in which the lock is mostly free show that handlers have work of their own. Then
//! turns become rare, and handlers spread over the cores like any other goroutines.

use crate::cpu::PreemptOff;
use crate::machine::clock::{self, MICROSECOND, Nanos};
use crate::sched::alarm::{Alarm, Ring};
use crate::sched::goroutine::WaitReason;
use crate::sched::lull::{self, Lull};
use crate::sched::park::park_unlocking;
use crate::sched::ready::WaitQueue;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

/// Half a turn is this many times as long as its batch took to receive. The quickest
/// handlers take about twice as long.
const ALLOWANCE: Nanos = 4;
const SHORTEST_HALF: Nanos = 100 * MICROSECOND;
const LONGEST_HALF: Nanos = 500 * MICROSECOND;
/// A turn is wasted if the lock is held for less than one part in this many.
const SHARE: Nanos = 3;
/// After `n` wasted turns in a row, there is none for `2^n - 2` halves.
const MAX_WASTED: u32 = 8;

/// Of the `net` goroutine.
pub struct Turns<'a> {
    /// How long the network's lock has been held in all.
    time_locked: &'a AtomicU64,
    wasted: u32,
    resume_at: Nanos,
}

/// Ends a turn after its second half. That is timed from when the first is found to be over,
/// so one pause of the machine, by firmware or a hypervisor, cannot use up both.
struct Whistle {
    half: Nanos,
    has_blown: AtomicBool,
}

impl Ring for Whistle {
    fn ring(alarm: Arc<Alarm<Self>>, _: Nanos, _: &PreemptOff) {
        if alarm.has_blown.swap(true, Relaxed) {
            lull::end();
        }
    }

    fn again(&self, _: Nanos) -> Option<Nanos> {
        (!self.has_blown.load(Relaxed)).then(|| clock::now() + self.half)
    }
}

impl<'a> Turns<'a> {
    pub fn new(time_locked: &'a AtomicU64) -> Self {
        Self { time_locked, wasted: 0, resume_at: 0 }
    }

    pub fn are_on(&self, now: Nanos) -> bool {
        now >= self.resume_at
    }

    /// Calls `unlock`, which ends a hold of the lock that began at `start`, and waits until
    /// the goroutines that it wakes have had their turn. Returns false at once if they
    /// need none: they are urgent, or pinned.
    pub fn give(&mut self, start: Nanos, unlock: impl FnOnce()) -> bool {
        let (polled, locked_before) =
            (clock::now().saturating_sub(start), self.time_locked.load(Relaxed));
        let half = (polled * ALLOWANCE).clamp(SHORTEST_HALF, LONGEST_HALF);
        if !wait_for_woken(unlock, half) {
            return false;
        }
        let (end, locked) = (clock::now(), self.time_locked.load(Relaxed) - locked_before);
        let is_wasted = locked * SHARE < end.saturating_sub(start);
        self.wasted = if is_wasted { MAX_WASTED.min(self.wasted + 1) } else { 0 };
        self.resume_at = end + half * (1_u64 << self.wasted).saturating_sub(2);
        true
    }
}

/// Calls `wake`, and parks until this P has nothing left to run or for twice `half`.
/// Returns false at once if there is nobody to wait for.
fn wait_for_woken(wake: impl FnOnce(), half: Nanos) -> bool {
    let alarm = Alarm::new(Whistle { half, has_blown: AtomicBool::new(false) });
    let lull = Lull::expect();
    alarm.hold().set(clock::now() + half);
    wake();
    let park = |it| drop(park_unlocking(it, WaitReason::Sleep, WaitQueue::push));
    let has_waited = lull.waiter().map(park).is_some();
    alarm.hold().cancel();
    has_waited
}
