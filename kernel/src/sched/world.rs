//! Stopping the world: the stopper's side. `policy::pause` has the other Ps'.

use super::observe::trace::{self, Event};
use super::state::attention::{RESCHEDULE, STOP, SWEEP};
use super::state::goroutine::WaitReason;
use super::state::processor::{self, Local, Processor, Status};
use super::state::{idle, knobs};
use super::wake::ready::WaitQueue;
use super::{park, sysmon};
use crate::cpu::{self, PreemptOff, SpinLock};
use crate::machine::clock::{self, MICROSECOND, Nanos};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// Between pauses the other Ps run for at least this long, so that they progress.
const MIN_GAP: Nanos = 10 * MICROSECOND;

/// `Some` while a goroutine has the turn to stop the world, with those who wait for it.
static TURN: SpinLock<Option<WaitQueue>> = SpinLock::new(None);
static LAST_ENDED: AtomicU64 = AtomicU64::new(0);

/// Runs `work` while every other goroutine is stopped at a safe point.
///
/// Competing callers take turns. Printing and allocation work inside; blocking is
/// fatal. A stopped goroutine may hold any `Mutex`.
pub fn stop_the_world<T>(work: impl FnOnce() -> T) -> T {
    if Local::of(&PreemptOff::enter()).is_stopper() {
        return work();
    }
    let _turn = Turn::take();
    cpu::no_preempt(|| {
        let _pause = Pause::begin();
        work()
    })
}

/// Sets how many Ps run goroutines, up to the number of cores. It stops the world.
///
/// # Panics
/// If `count` is zero.
#[track_caller]
pub fn set_gomaxprocs(count: usize) {
    assert!(count != 0, "GOMAXPROCS must be at least 1");
    stop_the_world(|| {
        knobs::set_gomaxprocs(count);
        processor::all().iter().for_each(Processor::update_retirement);
        // Halted cores must come or go too.
        (0..cpu::online()).for_each(idle::wake);
        // Pinned goroutines may have a new home, and the caller's P may have retired.
        processor::all().iter().for_each(|p| p.raise(SWEEP | RESCHEDULE));
        crate::arch::core_local::defer_preemption();
    });
}

struct Turn;

impl Turn {
    fn take() -> Self {
        let mut turn = TURN.lock();
        park::about_to_block(turn.off(), WaitReason::StopTheWorld);
        if turn.is_none() {
            *turn = Some(WaitQueue::new());
        } else {
            drop(park::park_unlocking(turn, WaitReason::StopTheWorld, |turn, wakeup| {
                turn.get_or_insert_default().push(wakeup);
            }));
        }
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut turn = TURN.lock();
        match turn.as_mut().and_then(WaitQueue::pop) {
            Some(next) => next.wake(&turn.unlock()),
            None => *turn = None,
        }
    }
}

/// Exists inside `no_preempt`, and restarts the world even if `work` unwinds.
struct Pause;

impl Pause {
    fn begin() -> Self {
        let off = PreemptOff::enter();
        let p = Local::of(&off);
        let_others_progress(p);
        p.counters.pauses.bump();
        trace::note(&p, || Event::StopWorld {});
        others(p).for_each(|other| other.raise(STOP));

        let running = || others(p).filter(|other| other.is(Status::Running));
        let started = clock::now();
        loop {
            let now = clock::now();
            let retry =
                running().map(|other| sysmon::repeat_request(other, now - started, now)).last();
            if retry.is_none_or(|retry| clock::spin_until(retry, || running().next().is_none())) {
                break;
            }
        }
        p.private().is_stopper.set(true);
        trace::note(&p, || Event::WorldStopped {});
        Self
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let off = PreemptOff::enter();
        let p = Local::of(&off);
        p.private().is_stopper.set(false);
        trace::note(&p, || Event::StartWorld {});
        for other in others(p) {
            other.lower(STOP);
            if other.is(Status::Suspended) {
                idle::wake(other.id);
            }
        }
        LAST_ENDED.store(clock::now(), Relaxed);
    }
}

fn others(p: Local<'_>) -> impl Iterator<Item = &'static Processor> {
    processor::all().iter().filter(move |other| other.id != p.id)
}

/// Waits until the Ps that the last pause stopped have been back at work for a moment.
fn let_others_progress(p: Local<'_>) {
    let is_paused = |other: &Processor| other.is(Status::Stopped) || other.is(Status::Suspended);
    let mut resumed_at = LAST_ENDED.load(Relaxed);
    while others(p).any(is_paused) {
        core::hint::spin_loop();
        resumed_at = clock::now();
    }
    if others(p).any(|other| other.is(Status::Running)) {
        clock::spin_for((resumed_at + MIN_GAP).saturating_sub(clock::now()));
    }
}
