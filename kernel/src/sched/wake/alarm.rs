//! Alarms: what sleeps, timers and deadlines are made of.
//!
//! An alarm belongs for life to the P that made it, and every change to it happens
//! under that P's heap lock. Ringing does too, so once a cancel returns, the alarm
//! has either rung or never will.

use super::lines;
use crate::cpu::PreemptOff;
use crate::machine::clock::{self, Nanos};
use crate::sched::observe::trace::{self, Event};
use crate::sched::state::attention::WAKEUPS_DUE;
use crate::sched::state::processor::{Local, Processor};
use crate::sched::state::timers::{Entry, Header, Locked, Methods};
use crate::sched::sysmon;
use alloc::sync::Arc;
use core::cell::Cell;
use core::ops::Deref;
use core::ptr::NonNull;

/// How many ring under one hold of the lock.
const BATCH: usize = 64;

/// What an alarm does.
pub trait Ring: Sized + Send + Sync + 'static {
    /// Runs on any P, under the heap's lock. It must not block, touch another
    /// alarm, or run the program's code, destructors included.
    fn ring(alarm: Arc<Alarm<Self>>, due: Nanos, off: &PreemptOff);

    /// When to ring again, having been `due` then.
    fn again(&self, _due: Nanos) -> Option<Nanos> {
        None
    }

    /// Whether ringing now could make a goroutine runnable.
    fn can_wake(&self) -> bool {
        true
    }
}

#[repr(C)]
pub struct Alarm<R> {
    header: Header,
    home: &'static Processor,
    pub ringer: R,
}

// SAFETY: the header's cell is only touched under the home's heap lock.
unsafe impl<R: Sync> Sync for Alarm<R> {}

impl<R> Deref for Alarm<R> {
    type Target = R;

    #[inline]
    fn deref(&self) -> &R {
        &self.ringer
    }
}

impl<R: Ring> Alarm<R> {
    const METHODS: Methods = Methods {
        ring: |entry, due| {
            // SAFETY: `insert` made the entry from such an `Arc`.
            let alarm = unsafe { Arc::from_raw(entry.0.cast::<Self>().as_ptr()) };
            let again = alarm.again(due).inspect(|_| core::mem::forget(alarm.clone()));
            R::ring(alarm, due, &PreemptOff::enter());
            again
        },
        // SAFETY: as above.
        can_wake: |entry| unsafe { entry.0.cast::<Self>().as_ref() }.can_wake(),
    };

    /// An alarm that is not set.
    #[inline]
    pub fn new(ringer: R) -> Arc<Self> {
        let header = Header { position: Cell::new(None), methods: &Self::METHODS };
        let home = Local::of(&PreemptOff::enter()).shared();
        Arc::new(Self { header, home, ringer })
    }

    /// Sets an alarm that is not set, and gives up the caller's reference.
    #[inline]
    pub fn start(self: Arc<Self>, deadline: Nanos) {
        self.home.timers.lock().insert(self, deadline);
    }

    /// Rings whatever is due on this alarm's P, without waiting for that P to.
    pub fn catch_up(&self) {
        let now = clock::now();
        while self.home.timers.next() <= now {
            let off = PreemptOff::enter();
            ring_due(Local::of(&off), self.home);
        }
    }

    /// Keeps the alarm from ringing until the result is dropped.
    #[inline]
    pub fn hold(self: &Arc<Self>) -> Held<'_, R> {
        Held { timers: self.home.timers.lock(), alarm: self }
    }
}

impl Locked<'_> {
    #[inline]
    fn insert<R>(&mut self, alarm: Arc<Alarm<R>>, deadline: Nanos) {
        assert!(alarm.header.position.get().is_none(), "the alarm is set already");
        let home = alarm.home;
        let is_first = deadline < home.timers.next();
        let header = NonNull::new(Arc::into_raw(alarm).cast_mut()).expect("an Arc is not null");
        self.heap.insert(deadline, Entry(header.cast()));
        if is_first {
            self.publish();
            sysmon::fire_by(Local::of(self.heap.off()), home, deadline);
        }
    }
}

/// An alarm that cannot ring for now.
pub struct Held<'a, R> {
    timers: Locked<'a>,
    alarm: &'a Arc<Alarm<R>>,
}

impl<R> Held<'_, R> {
    /// Unsets the alarm, and returns whether it was set.
    #[inline]
    pub fn cancel(&mut self) -> bool {
        let Some(position) = self.alarm.header.position.get() else { return false };
        self.timers.heap.remove(position);
        self.timers.publish();
        // SAFETY: this is the heap's reference; `self.alarm` is another.
        unsafe { Arc::decrement_strong_count(Arc::as_ptr(self.alarm)) };
        true
    }

    /// Sets an alarm that is not set.
    #[inline]
    pub fn set(&mut self, deadline: Nanos) {
        self.timers.insert(self.alarm.clone(), deadline);
    }
}

/// Sees to `home`'s `WAKEUPS_DUE`. The goroutines that wake become `p`'s.
pub(in crate::sched) fn ring_due(p: Local<'_>, home: &Processor) {
    let now = clock::now();
    let mut timers = home.timers.lock();
    for _ in 0..BATCH {
        let Some((due, entry)) = timers.heap.first().filter(|&(due, _)| due <= now) else { break };
        timers.heap.remove(0);
        trace::note(&p, || Event::Alarm { due });
        // SAFETY: the entry has left the heap, so its reference is ours to pass on.
        if let Some(again) = unsafe { (entry.methods().ring)(entry, due) } {
            timers.heap.insert(again, entry);
        }
    }
    // Only now, so that whoever sees a later deadline also sees what has rung.
    let next = timers.publish();
    if next <= now {
        home.raise(WAKEUPS_DUE);
    } else {
        // In this order, so that a handler that comes between can raise it again.
        home.lower(WAKEUPS_DUE);
        if next != clock::NEVER {
            sysmon::fire_by(p, home, next);
        }
    }
    drop(timers);
    lines::wake_fired();
}

/// Whether any of `home`'s alarms could make a goroutine runnable.
pub(in crate::sched) fn any_can_wake(home: &Processor) -> bool {
    // SAFETY: the heap keeps its entries alive while it is locked.
    home.timers.lock().heap.any(|entry| unsafe { (entry.methods().can_wake)(entry) })
}
