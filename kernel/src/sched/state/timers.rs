//! One P's pending alarms.

use crate::cpu::{SpinGuard, SpinLock};
use crate::machine::clock::{NEVER, Nanos};
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};
use gokern_structures::timer_heap::{Positioned, TimerHeap};

/// The part of an alarm that the heap sees.
pub struct Header {
    /// Guarded by the heap's lock.
    pub position: Cell<Option<usize>>,
    pub methods: &'static Methods,
}

/// What depends on an alarm's type.
pub struct Methods {
    /// Consumes the heap's reference, unless it returns the next deadline.
    pub ring: unsafe fn(Entry, due: Nanos) -> Option<Nanos>,
    pub can_wake: unsafe fn(Entry) -> bool,
}

/// The heap's reference to an alarm, which keeps it alive.
#[derive(Clone, Copy)]
pub struct Entry(pub NonNull<Header>);

// SAFETY: alarms are `Send` and `Sync`.
unsafe impl Send for Entry {}

impl Entry {
    pub fn methods(self) -> &'static Methods {
        // SAFETY: an entry keeps its alarm alive.
        unsafe { self.0.as_ref() }.methods
    }
}

impl Positioned for Entry {
    fn set_position(self, position: Option<usize>) {
        // SAFETY: as in `methods`; only the heap calls this, and so under its lock.
        unsafe { self.0.as_ref() }.position.set(position);
    }
}

pub struct Timers {
    heap: SpinLock<TimerHeap<Entry>>,
    /// The heap's first deadline, for sysmon, which takes no lock.
    next: AtomicU64,
}

impl Default for Timers {
    fn default() -> Self {
        Self { heap: SpinLock::default(), next: AtomicU64::new(NEVER) }
    }
}

impl Timers {
    #[inline]
    pub fn next(&self) -> Nanos {
        self.next.load(Acquire)
    }

    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        Locked { heap: self.heap.lock(), next: &self.next }
    }
}

/// The heap. Whoever changes its first deadline publishes that before unlocking.
pub struct Locked<'a> {
    pub heap: SpinGuard<'a, TimerHeap<Entry>>,
    next: &'a AtomicU64,
}

impl Locked<'_> {
    /// Returns the first deadline.
    #[inline]
    pub fn publish(&self) -> Nanos {
        let next = self.heap.first().map_or(NEVER, |(deadline, _)| deadline);
        self.next.store(next, Release);
        next
    }
}
