//! The queues that all Ps share, and how a P's own spill into them and draw on them.

use super::goroutine::Runnable;
use super::knobs;
use super::processor::{Local, Processor};
use super::shared_queue::SharedQueue;
use gokern_structures::run_queue::CAPACITY;

/// Preempted goroutines, and what overflows a ring.
pub static GLOBAL: SharedQueue = SharedQueue::new();

/// Urgent goroutines that are not pinned.
pub static URGENT: SharedQueue = SharedQueue::new();

/// Appends `goroutine` to `p`'s ring, and to [`GLOBAL`] whatever overflows.
#[inline]
pub fn push_local(p: Local<'_>, goroutine: Runnable) {
    p.own_queue().push(goroutine.into_raw(), |overflow| {
        // SAFETY: the ring holds tokens, and gives each out once.
        GLOBAL.extend(overflow.map(|goroutine| unsafe { Runnable::from_raw(goroutine) }));
    });
}

/// Takes the head of [`GLOBAL`], and moves `p`'s share of the rest to its ring, as far as
/// that leaves the ring half free.
#[inline]
pub fn refill(p: Local<'_>) -> Option<Runnable> {
    let room = move || (CAPACITY / 2).saturating_sub(p.queue.ring_len()) as usize;
    GLOBAL.take(
        move |rest| (rest / knobs::gomaxprocs()).min(room()),
        move |next| p.own_queue().push(next.into_raw(), |_| unreachable!("the ring has room")),
    )
}

/// Whether `p` could find an ordinary goroutine without stealing, pinned ones aside.
#[inline]
pub fn ordinary_work_waits(p: &Processor) -> bool {
    p.queue.has_work() || !GLOBAL.is_empty()
}

/// Whether an urgent goroutine waits that `p` could run.
#[inline]
pub fn urgent_work_waits(p: &Processor) -> bool {
    !p.urgent.is_empty() || !URGENT.is_empty()
}
