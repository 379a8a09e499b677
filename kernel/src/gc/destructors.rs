//! Dropping dead objects, a span at a time, on a goroutine that exists while any wait.
//!
//! A destructor can block, so the next collection can sweep a span that is still queued here. The
//! sweeper and this goroutine write the states of different slots. Whichever finishes last, under
//! the queue's lock, returns the span to the allocator.

use super::heap::arena::{Span, SpanQueue};
use super::heap::{class, colors, spans};
use super::pacer::{self, Budget};
use crate::arch::core_local;
use crate::cpu::SpinLock;
use crate::memory::stack;
use crate::sched::goroutine::WaitReason;
use crate::sched::park::{park_unlocking, yield_now};
use crate::sched::ready::WaitQueue;
use crate::sched::spawn::Builder;
use crate::time::{Duration, sleep};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// What freed objects are filled with, while poisoning is on.
pub const POISON: u8 = 0xdb;
pub static IS_POISONING: AtomicBool = AtomicBool::new(false);

/// Drops the value at `address`.
pub type Destructor = unsafe fn(address: usize);

/// The values of a span's `finalizer_state`. `QUEUED` includes a span that was swept again while
/// its destructors were running, and must be examined once more.
const IDLE: u8 = 0;
const QUEUED: u8 = 1;
const RUNNING: u8 = 2;

/// [`wait_while_progressing`] doubles its interval from the first of these, and gives up at the second.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(50);
const PROGRESS_TIMEOUT: Duration = Duration::from_millis(20);

struct Queue {
    spans: SpanQueue,
    /// The goroutines in [`wait_for_destructors`].
    waiters: WaitQueue,
}

static QUEUE: SpinLock<Queue> =
    SpinLock::new(Queue { spans: SpanQueue::EMPTY, waiters: WaitQueue::new() });
/// Whether the goroutine exists, or is about to. It changes under the queue's lock.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// The address of that goroutine's descriptor, or zero.
static GOROUTINE: AtomicUsize = AtomicUsize::new(0);
/// How many objects have been dropped. Only that goroutine writes it.
static DROPPED_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Takes over a span from its sweeper. Returns whether the caller must call [`spawn_goroutine`].
///
/// # Safety
/// The caller has just swept the span, and found `taken_count` slots taken. `has_pending` says
/// whether any of them was waiting for its destructor.
pub unsafe fn finish_sweep(span: Span, taken_count: usize, has_pending: bool) -> bool {
    let (mut queue, state) = (QUEUE.lock(), &span.entry().finalizer_state);
    span.set_swept(colors::get_black(queue.off()));
    if state.load(Relaxed) != IDLE {
        state.store(QUEUED, Relaxed);
    } else if has_pending {
        state.store(QUEUED, Relaxed);
        queue.spans.push(span);
        return !IS_ACTIVE.swap(true, Relaxed);
    } else {
        // SAFETY: the caller's promise. With no destructor pending, the count is still right.
        unsafe { spans::release_swept(span, taken_count) };
    }
    false
}

pub fn spawn_goroutine() {
    // Dropping a chain of `Box`es recurses. Only the part of the stack that is used costs memory.
    Builder::new().name("gc destructors").stack_limit(stack::MAX_LIMIT).go_detached(run_queue);
}

fn run_queue() {
    GOROUTINE.store(core_local::current().addr(), Relaxed);
    loop {
        let mut queue = QUEUE.lock();
        let Some(span) = queue.spans.pop() else {
            GOROUTINE.store(0, Relaxed);
            IS_ACTIVE.store(false, Relaxed);
            let waiters = core::mem::take(&mut queue.waiters);
            drop(queue);
            return waiters.wake_all();
        };
        let state = &span.entry().finalizer_state;
        state.store(RUNNING, Relaxed);
        drop(queue);

        let taken_count = pacer::record_destructors(|| drop_pending_objects(span));
        let mut queue = QUEUE.lock();
        if state.load(Relaxed) == QUEUED {
            queue.spans.push(span);
            continue;
        }
        state.store(IDLE, Relaxed);
        // Otherwise its sweep is due or under way, and the sweeper releases it.
        if colors::is_marking() || span.is_swept(colors::get_black(queue.off())) {
            // SAFETY: no sweep has ended since `RUNNING` was stored, so the count is right.
            unsafe { spans::release_swept(span, taken_count) };
        }
    }
}

/// Returns how many slots stay taken.
fn drop_pending_objects(span: Span) -> usize {
    let (size, mut taken_count) = (span.object_size(), 0);
    for (address, state) in span.slots() {
        if !state.is_destructor_pending() {
            taken_count += usize::from(!state.is_free());
            continue;
        }
        // SAFETY: the object is dead, and only this goroutine touches it. Its trailer holds the
        // `Destructor` of its value, which is called once.
        unsafe {
            let destructor = class::get_trailer(address, size).read().expect("the sweeper saw it");
            core::mem::transmute::<*const (), Destructor>(destructor.as_ptr())(address);
            poison(address, size);
        }
        state.set_free();
        DROPPED_COUNT.store(get_dropped_count() + 1, Relaxed);
    }
    taken_count
}

pub fn is_poisoning() -> bool {
    IS_POISONING.load(Relaxed)
}

/// # Safety
/// The slot of `size` bytes at `address` is the caller's, and its value is dead.
pub unsafe fn poison(address: usize, size: usize) {
    if is_poisoning() {
        // SAFETY: the caller's promise.
        unsafe { core::ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(POISON, size) };
    }
}

pub fn get_dropped_count() -> usize {
    DROPPED_COUNT.load(Relaxed)
}

/// Whether objects wait for a goroutine other than the caller to drop them.
fn has_backlog() -> bool {
    IS_ACTIVE.load(Relaxed) && GOROUTINE.load(Relaxed) != core_local::current().addr()
}

/// Keeps a goroutine that allocates objects with destructors from outrunning this one. It may block.
pub fn throttle_allocator() {
    /// `DROPPED_COUNT` when a wait last timed out. Until it changes, another would too.
    static STALLED_AT: AtomicUsize = AtomicUsize::new(usize::MAX);
    if !has_backlog() {
        return;
    }
    if !Budget::now().is_collection_due() || STALLED_AT.load(Relaxed) == get_dropped_count() {
        return yield_now();
    }
    wait_while_progressing();
    if has_backlog() {
        STALLED_AT.store(get_dropped_count(), Relaxed);
    }
}

/// Waits for the backlog to end, unless it stops shrinking: a destructor may be blocked on the caller.
pub fn wait_while_progressing() {
    let mut interval = MIN_POLL_INTERVAL;
    while has_backlog() && interval < PROGRESS_TIMEOUT {
        let dropped_count = get_dropped_count();
        sleep(interval);
        interval =
            if get_dropped_count() == dropped_count { 2 * interval } else { MIN_POLL_INTERVAL };
    }
}

/// Blocks until every object that has been found dead has been dropped. In a destructor it
/// returns at once.
///
/// ```
/// # use gokern::prelude::*;
/// runtime::gc();
/// gokern::gc::wait_for_destructors();
/// ```
pub fn wait_for_destructors() {
    let queue = QUEUE.lock();
    if has_backlog() {
        drop(park_unlocking(queue, WaitReason::WaitGroup, |queue, wakeup| {
            queue.waiters.push(wakeup)
        }));
    }
}
