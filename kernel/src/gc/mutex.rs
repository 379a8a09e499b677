//! `GcMutex`. `edge_list` has how the collector sees its contents.

use super::edge_list::MutexHeader;
use super::trace::{Dispatch, NoGc, Trace, TraceFields, Tracer};
use crate::__implement_trace;
use crate::cpu::can_block;
use crate::sched::goroutine::WaitReason;
use crate::sched::report;
use crate::sync::guarded::{guards_data, owns_data};
use core::cell::UnsafeCell;
use core::marker::PhantomData;

/// A lock for data that holds [`Gc`](super::Gc)s and changes inside a collected object.
///
/// Locking takes the same time whatever the size of the data. A guard that is leaked keeps the
/// object alive, with all that it leads to.
///
/// ```
/// # use gokern::prelude::*;
/// use gokern::collections::HashMap;
/// use gokern::gc::{Gc, GcMutex};
///
/// let names = Gc::new(GcMutex::new(HashMap::new()));
/// names.lock().insert(String::from("answer"), Gc::new(42));
/// assert_eq!(*names.lock()["answer"], 42);
/// ```
pub struct GcMutex<T: ?Sized> {
    // Dropped in this order: see `MutexHeader`'s destructor.
    raw: MutexHeader,
    data: UnsafeCell<T>,
}

// SAFETY: the lock gives the data, and the header's cells, to one goroutine at a time.
unsafe impl<T: ?Sized + Send> Sync for GcMutex<T> {}

impl<T: ?Sized + NoGc> NoGc for GcMutex<T> {}
__implement_trace!([<T>] GcMutex<T> where [T: Trace,]);

// SAFETY: the `Gc`s in the data keep their root slots, and `visit_mutex` accesses the data only
// under the lock.
unsafe impl<T> TraceFields for GcMutex<T> {
    const HAS_EDGES: bool = <T as Dispatch>::HAS_EDGES;
    const NEEDS_DROP: bool = core::mem::needs_drop::<T>() || <T as Dispatch>::HAS_EDGES;

    #[inline(always)]
    fn trace_fields(&self, tracer: &mut impl Tracer) {
        tracer.visit_mutex(&self.raw, &self.data);
    }
}

/// Access to a [`GcMutex`]'s data. Dropping it unlocks.
#[must_use = "dropping the guard unlocks at once"]
pub struct GcMutexGuard<'a, T: ?Sized> {
    lock: &'a GcMutex<T>,
    _not_send: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for GcMutexGuard<'_, T> {}

impl<T: ?Sized> GcMutex<T> {
    /// Waits for the lock. Locking twice in one goroutine is a deadlock.
    ///
    /// The collector takes the lock too, so any call can block. A call inside `no_preempt` or
    /// `stop_the_world` is therefore always fatal.
    #[inline]
    pub fn lock(&self) -> GcMutexGuard<'_, T> {
        if !can_block() {
            report::fatal(format_args!(
                "blocking inside no_preempt or stop_the_world: GcMutex::lock"
            ));
        }
        self.raw.lock.lock(WaitReason::Mutex);
        // SAFETY: the lock has just been taken.
        unsafe { self.create_guard() }
    }

    /// Takes the lock unless a goroutine or the collector holds it.
    #[inline]
    pub fn try_lock(&self) -> Option<GcMutexGuard<'_, T>> {
        // SAFETY: the lock has just been taken.
        self.raw.lock.try_lock().then(|| unsafe { self.create_guard() })
    }

    /// # Safety
    /// The caller has just taken the lock.
    #[inline]
    unsafe fn create_guard(&self) -> GcMutexGuard<'_, T> {
        // SAFETY: the caller's promise.
        unsafe { self.raw.record_access() };
        GcMutexGuard { lock: self, _not_send: PhantomData }
    }
}

impl<T: ?Sized> Drop for GcMutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: a guard exists only while its lock is held.
        unsafe { self.lock.raw.lock.unlock() };
    }
}

owns_data!(GcMutex, MutexHeader, try_lock);
guards_data!(mut GcMutexGuard);
