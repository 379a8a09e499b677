//! Urgency on loan: while an urgent goroutine waits for a lock, its holder is urgent too.
//!
//! A holder is named by address and never followed, since one that forgets its guard
//! can finish. A stale name at worst hurries another goroutine.

use crate::cpu::{PreemptOff, SpinLock};
use crate::sched::state::attention::{LENDING, RESCHEDULE, SWEEP};
use crate::sched::state::goroutine::Goroutine;
use crate::sched::state::processor::{self, Local};
use crate::sched::sysmon;
use alloc::vec::Vec;

/// Who holds a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// The goroutine with this address.
    Goroutine(usize),
    /// Those that read the `RwLock` at this address.
    Readers(usize),
}

/// The address of each lock that an urgent goroutine waits for, and its holder.
static LOANS: SpinLock<Vec<(usize, Holder)>> = SpinLock::new(Vec::new());

/// Makes `holder` urgent until [`end`] is called for `lock`. The caller then parks.
pub fn lend(off: &PreemptOff, lock: usize, holder: Holder) {
    let mut loans = LOANS.lock();
    if !loans.contains(&(lock, holder)) {
        loans.push((lock, holder));
        // Any P may be running the holder, or have it in its ring.
        for other in processor::all() {
            other.raise(LENDING | SWEEP | RESCHEDULE);
            sysmon::visit_soon(Local::of(off), other);
        }
    }
}

/// Ends the loans for `lock`. The caller has let it go, and may have run on one of them.
pub fn end(off: &PreemptOff, lock: usize) {
    let mut loans = LOANS.lock();
    loans.retain(|loan| loan.0 != lock);
    if loans.is_empty() {
        processor::all().iter().for_each(|p| p.lower(LENDING));
    }
    Local::of(off).reschedule_soon();
}

/// Whether `goroutine` is urgent, by birth or by loan.
#[inline]
pub fn is_urgent(p: Local<'_>, goroutine: &Goroutine) -> bool {
    goroutine.class.is_urgent || (p.needs(LENDING) && covers(goroutine))
}

#[cold]
fn covers(goroutine: &Goroutine) -> bool {
    LOANS.lock().iter().any(|&(_, holder)| match holder {
        Holder::Goroutine(address) => address == core::ptr::from_ref(goroutine).addr(),
        Holder::Readers(lock) => goroutine.read_locks.may_include(lock),
    })
}

/// [`is_urgent`] for the caller.
pub fn caller_is_urgent(off: &PreemptOff) -> bool {
    let p = Local::of(off);
    p.with_current(|current| is_urgent(p, current)).unwrap_or(false)
}
