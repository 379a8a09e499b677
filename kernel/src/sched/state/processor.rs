//! Go's P: one core's queue, timers and caches, and the requests made of it.

use super::goroutine::{Goroutine, Runnable};
use super::private::Private;
use super::shared_queue::SharedQueue;
use super::stats::{Counter, Counters};
use super::timers::Timers;
use super::watch::Watch;
use super::{attention, knobs};
use crate::arch::context::Frame;
use crate::arch::core_local::{self, CORES, CoreLocal};
use crate::cpu::PreemptOff;
use crate::memory::stack::Stack;
use alloc::boxed::Box;
use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};
use gokern_structures::run_queue::{Owner, RunQueue};
use spin::Once;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(in crate::sched) enum Status {
    /// In a goroutine or the scheduler.
    Running,
    /// Halted. It looks for `STOP` before it does anything else.
    Idle,
    /// Spinning until a pause ends.
    Stopped,
    /// Halted until a pause ends.
    Suspended,
}

/// A P as any core sees it. Its own core can do more, through [`Local`].
#[repr(align(128))]
pub struct Processor {
    // Fixed. P number `id` is always on the core of that number.
    pub id: usize,
    pub(in crate::sched) core: &'static CoreLocal,

    // Any core may change these.
    attention: AtomicU32,
    pub(in crate::sched) queue: RunQueue<Goroutine>,
    /// The goroutines that are pinned here, ordinary and urgent.
    pub(in crate::sched) pinned: SharedQueue,
    pub(in crate::sched) urgent: SharedQueue,
    pub(in crate::sched) timers: Timers,

    // Its own core writes these, and any core may read them.
    status: AtomicU8,
    /// Go's `schedtick`: counts slices. A goroutine from `runnext` inherits one.
    pub(in crate::sched) tick: Counter,
    /// Counts every change of goroutine.
    pub(in crate::sched) dispatches: Counter,
    /// The tip of the holder's stack while it waits out a pause, and otherwise null.
    pub(in crate::sched) paused: AtomicPtr<Frame>,
    pub counters: Counters,

    // Its own core's, shared with the timer interrupt.
    pub(in crate::sched) watch: Watch,

    // Its own core's alone.
    private: Private,
}

// SAFETY: `private` is reached only through `Local`, and the rest is `Sync`.
unsafe impl Sync for Processor {}
// SAFETY: a P moves between cores only before it is used.
unsafe impl Send for Processor {}

static PROCESSORS: Once<Box<[Processor]>> = Once::new();

/// Makes a P for each core that is online.
pub fn init() {
    PROCESSORS.call_once(|| (0..crate::cpu::online()).map(Processor::new).collect());
}

/// Every P, retired ones included. Empty until [`init`].
#[inline]
pub fn all() -> &'static [Processor] {
    PROCESSORS.get().map_or(&[], |all| all)
}

/// Gives this core its P.
pub(in crate::sched) fn adopt(off: &PreemptOff) {
    off.core_local().processor.store(ptr::from_ref(&all()[off.core()]).cast_mut().cast(), Relaxed);
}

/// Calls `work` on the goroutine that calls this. Panics outside any goroutine.
#[inline]
pub fn with_current<T>(work: impl FnOnce(&Goroutine) -> T) -> T {
    let current = NonNull::new(core_local::current().cast()).expect("not in a goroutine");
    // SAFETY: a descriptor outlives its goroutine's calls, wherever they migrate.
    work(unsafe { current.as_ref() })
}

impl Processor {
    fn new(id: usize) -> Self {
        let p = Self {
            id,
            core: &CORES[id],
            attention: AtomicU32::new(attention::DOZING),
            queue: RunQueue::default(),
            pinned: SharedQueue::new(),
            urgent: SharedQueue::new(),
            timers: Timers::default(),
            status: AtomicU8::new(Status::Running as u8),
            tick: Counter::default(),
            dispatches: Counter::default(),
            paused: AtomicPtr::default(),
            counters: Counters::default(),
            watch: Watch::new(),
            private: Private::default(),
        };
        p.private.random.set(crate::machine::clock::now() ^ (id as u64) << 56);
        p.update_retirement();
        p
    }

    /// Whether any of these [`attention`] bits is raised.
    #[inline]
    pub(in crate::sched) fn needs(&self, bits: u32) -> bool {
        self.attention.load(SeqCst) & bits != 0
    }

    pub(in crate::sched) fn raise(&self, bits: u32) {
        self.attention.fetch_or(bits, SeqCst);
    }

    pub(in crate::sched) fn lower(&self, bits: u32) {
        self.attention.fetch_and(!bits, SeqCst);
    }

    pub(in crate::sched) fn is(&self, status: Status) -> bool {
        self.status.load(SeqCst) == status as u8
    }

    pub(in crate::sched) fn update_retirement(&self) {
        if self.id < knobs::gomaxprocs() {
            self.lower(attention::RETIRED);
        } else {
            self.raise(attention::RETIRED);
        }
    }

    /// Whether sysmon's request is about the slice that is running now.
    pub(in crate::sched) fn is_slice_over(&self) -> bool {
        self.needs(attention::SLICE_OVER) && self.is_slice_watched()
    }

    /// Whether sysmon has seen the slice that is running now.
    pub(in crate::sched) fn is_slice_watched(&self) -> bool {
        self.tick.get() == self.watch.tick.load(Relaxed)
    }

    /// Whether anyone wants the running goroutine to stop.
    pub(in crate::sched) fn has_request(&self) -> bool {
        self.is_slice_over()
            || self.needs(attention::STOP | attention::RETIRED | attention::RESCHEDULE)
    }

    /// Empties `runnext`, from any core.
    #[inline]
    pub(in crate::sched) fn take_next(&self) -> Option<Runnable> {
        // SAFETY: the queue holds tokens, and gives each out once.
        self.queue.take_next().map(|goroutine| unsafe { Runnable::from_raw(goroutine) })
    }
}

/// This core's P, for as long as preemption stays off.
#[derive(Clone, Copy)]
pub struct Local<'a>(&'static Processor, PhantomData<&'a PreemptOff>);

impl<'a> Local<'a> {
    /// For goroutines, the scheduler and its interrupts: all run after [`adopt`].
    #[inline]
    pub fn of(_off: &'a PreemptOff) -> Self {
        // SAFETY: `adopt` stored a static P before any of those could run here.
        Self(unsafe { &*core_local::processor().cast() }, PhantomData)
    }

    /// For code that can also run while the core starts.
    pub fn if_adopted(off: &'a PreemptOff) -> Option<Self> {
        (!core_local::processor().is_null()).then(|| Self::of(off))
    }

    pub(in crate::sched) fn shared(self) -> &'static Processor {
        self.0
    }

    #[inline]
    pub(in crate::sched) fn private(self) -> &'a Private {
        &self.0.private
    }

    /// The goroutine on this core, which stays alive while it is current.
    #[inline]
    pub(in crate::sched) fn current(self) -> Option<NonNull<Goroutine>> {
        NonNull::new(core_local::current().cast())
    }

    /// The stack of the goroutine on this core.
    #[inline]
    pub(in crate::sched) fn current_stack(self) -> Option<&'a Stack> {
        // SAFETY: as in `with_current`.
        unsafe { self.current()?.as_ref() }.stack()
    }

    /// Calls `work` on the goroutine on this core, if there is one.
    pub fn with_current<T>(self, work: impl FnOnce(&Goroutine) -> T) -> Option<T> {
        // SAFETY: only this core changes `current`, and it cannot switch meanwhile.
        self.current().map(|current| work(unsafe { current.as_ref() }))
    }

    #[inline]
    pub(in crate::sched) fn set_current(self, goroutine: Runnable) {
        // SAFETY: `self` shows that preemption is off, and the token is spent.
        unsafe { core_local::set_current(goroutine.into_raw().as_ptr().cast()) };
        self.dispatches.bump();
    }

    #[inline]
    pub(in crate::sched) fn clear_current(self) {
        // SAFETY: as in `set_current`.
        unsafe { core_local::set_current(ptr::null_mut()) };
    }

    /// Whether the goroutine here has stopped the world.
    pub(in crate::sched) fn is_stopper(self) -> bool {
        self.private.is_stopper.get()
    }

    /// Has the holder visit the scheduler as soon as preemption is back on.
    pub(in crate::sched) fn reschedule_soon(self) {
        self.raise(attention::RESCHEDULE);
        core_local::defer_preemption();
    }

    /// Sequentially consistent, since a stopper raises `STOP` and then reads it.
    pub(in crate::sched) fn set_status(self, status: Status) {
        self.0.status.store(status as u8, SeqCst);
    }

    #[inline]
    pub(in crate::sched) fn own_queue(self) -> Owner<'a, Goroutine> {
        // SAFETY: this is the queue's core, it cannot switch, and handlers only read.
        unsafe { self.0.queue.owner() }
    }

    /// Puts `goroutine` in `runnext`, and returns the one that was there.
    #[inline]
    pub(in crate::sched) fn replace_next(self, goroutine: Runnable) -> Option<Runnable> {
        let displaced = self.own_queue().replace_next(goroutine.into_raw());
        // SAFETY: as in `take_next`.
        displaced.map(|goroutine| unsafe { Runnable::from_raw(goroutine) })
    }

    /// Takes the oldest goroutine of the ring.
    #[inline]
    pub(in crate::sched) fn pop(self) -> Option<Runnable> {
        // SAFETY: as in `take_next`.
        self.own_queue().pop().map(|goroutine| unsafe { Runnable::from_raw(goroutine) })
    }

    /// Cheap random bits, for choices that only need to be fair.
    #[inline]
    pub fn random(self) -> u64 {
        let mut generator = fastrand::Rng::with_seed(self.private.random.get());
        let bits = generator.u64(..);
        self.private.random.set(generator.get_seed());
        bits
    }
}

impl Deref for Local<'_> {
    type Target = Processor;

    #[inline]
    fn deref(&self) -> &Processor {
        self.0
    }
}
