//! The lock under `Mutex`, with Go's starvation rule.
//!
//! Normally a woken waiter competes with running goroutines, which usually win and
//! so save a switch. Once a waiter has lost for 1 ms, each unlock hands the lock
//! straight to the oldest waiter, until one has waited less or none is left.
//! Urgent waiters are handed it before any other, and lend the holder their urgency.
//!
//! Invariant: while goroutines are parked, either `PARKED` is set, or one that was
//! woken is on its way and will set it.

use crate::arch::core_local;
use crate::cpu::{SpinGuard, SpinLock};
use crate::machine::clock::{self, MILLISECOND, Nanos};
use crate::sched::goroutine::WaitReason;
use crate::sched::loans::{self, Holder};
use crate::sched::park::park_unlocking;
use crate::sched::ready::{WaitQueue, Wakeup};
use core::mem::take;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: usize = 0;
/// Makes the next unlock look at the waiters. It is only set beside a holder.
const PARKED: usize = 1 << 0;
/// Set beside every holder, so that none is ever [`FREE`].
const LOCKED: usize = 1 << 1;

const STARVATION: Nanos = MILLISECOND;

pub struct RawMutex {
    /// The holder's address, and the two bits.
    state: AtomicUsize,
    waiters: SpinLock<Waiters>,
}

struct Waiters {
    ordinary: WaitQueue,
    urgent: WaitQueue,
    /// At most one ordinary waiter is.
    one_is_waking: bool,
    /// Whether that one has been handed the lock.
    is_handed_over: bool,
    is_starving: bool,
}

#[inline]
fn caller() -> usize {
    core_local::current().addr() | LOCKED
}

impl RawMutex {
    pub const fn new() -> Self {
        let (ordinary, urgent) = (WaitQueue::new(), WaitQueue::new());
        let waiters = Waiters {
            ordinary,
            urgent,
            one_is_waking: false,
            is_handed_over: false,
            is_starving: false,
        };
        Self { state: AtomicUsize::new(FREE), waiters: SpinLock::new(waiters) }
    }

    #[inline]
    pub fn try_lock(&self) -> bool {
        self.state.compare_exchange(FREE, caller(), Acquire, Relaxed).is_ok()
    }

    #[inline]
    pub fn lock(&self, reason: WaitReason) {
        if !self.try_lock() {
            self.lock_slowly(reason);
        }
    }

    /// Whether a goroutine was parked on the lock a moment ago. The caller holds it.
    #[inline]
    pub fn has_waiters(&self) -> bool {
        self.state.load(Relaxed) & PARKED != 0
    }

    /// Whether the calling goroutine holds the lock.
    pub fn is_held_by_caller(&self) -> bool {
        self.state.load(Relaxed) & !PARKED == caller()
    }

    /// Who held the lock a moment ago.
    pub fn holder(&self) -> Holder {
        Holder::Goroutine(self.state.load(Relaxed) & !(LOCKED | PARKED))
    }

    #[cold]
    fn lock_slowly(&self, reason: WaitReason) {
        let mut waiting_since = None;
        loop {
            let mut waiters = self.waiters.lock();
            let is_starved = waiting_since.is_some_and(|since| clock::now() > since + STARVATION);
            if waiting_since.is_some() {
                waiters.one_is_waking = false;
                if take(&mut waiters.is_handed_over) {
                    waiters.is_starving = is_starved && !waiters.ordinary.is_empty();
                    return;
                }
            }
            let as_holder = caller() | if waiters.ordinary.is_empty() { 0 } else { PARKED };
            let take_or_mark = |state| if state == FREE { as_holder } else { state | PARKED };
            if self.state.update(Acquire, Relaxed, take_or_mark) == FREE {
                return;
            }
            if loans::caller_is_urgent(waiters.off()) {
                loans::lend(waiters.off(), self.address(), self.holder());
                return drop(park_unlocking(waiters, reason, |waiters, wakeup| {
                    waiters.urgent.push(wakeup)
                }));
            }
            waiters.is_starving |= is_starved;
            let keeps_place = waiting_since.is_some();
            waiting_since.get_or_insert_with(clock::now);
            drop(park_unlocking(waiters, reason, |waiters, wakeup| {
                if keeps_place {
                    waiters.ordinary.push_front(wakeup)
                } else {
                    waiters.ordinary.push(wakeup)
                }
            }));
        }
    }

    /// # Safety
    /// The caller holds the lock.
    #[inline]
    pub unsafe fn unlock(&self) {
        if self.state.compare_exchange(caller(), FREE, Release, Relaxed).is_err() {
            self.unlock_slowly();
        }
    }

    #[cold]
    fn unlock_slowly(&self) {
        let mut waiters = self.waiters.lock();
        if let Some(heir) = waiters.urgent.pop() {
            loans::end(waiters.off(), self.address());
            if !waiters.urgent.is_empty() {
                loans::lend(waiters.off(), self.address(), Holder::Goroutine(heir.address()));
            }
            return self.hand_over(waiters, heir);
        }
        let next = if waiters.one_is_waking { None } else { waiters.ordinary.pop() };
        waiters.one_is_waking |= next.is_some();
        match next {
            Some(heir) if waiters.is_starving => {
                waiters.is_handed_over = true;
                self.hand_over(waiters, heir);
            }
            _ => {
                self.state.store(FREE, Release);
                if let Some(next) = next {
                    next.wake(&waiters.unlock());
                }
            }
        }
    }

    fn hand_over(&self, waiters: SpinGuard<'_, Waiters>, heir: Wakeup) {
        self.state.store(heir.address() | LOCKED | PARKED, Release);
        heir.wake(&waiters.unlock());
    }

    fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }
}
