//! The limit on urgent work. It runs up a debt, which other time pays off nine times as
//! fast. A P that owes [`MAX_DEBT`] serves its ordinary goroutines first for [`RESPITE`].

use crate::machine::clock::{self, MILLISECOND, Nanos};
use crate::sched::state::attention::{OVER_BUDGET, RUNS_URGENT};
use crate::sched::state::processor::Local;
use core::sync::atomic::Ordering::Relaxed;

const RESPITE: Nanos = 10 * MILLISECOND;
const MAX_DEBT: Nanos = 9 * RESPITE;

/// An urgent goroutine is about to run.
pub fn begin_charging(p: Local<'_>) {
    p.raise(RUNS_URGENT);
    let (debt, now) = (&p.private().debt, clock::now());
    let repaid = now.saturating_sub(debt.as_of.replace(now)).saturating_mul(MAX_DEBT / RESPITE);
    debt.owed.update(|owed| owed.saturating_sub(repaid));
}

/// For the scheduler, before it chooses: charges the goroutine that has stopped, if urgent.
#[inline]
pub fn settle(p: Local<'_>) {
    if p.needs(RUNS_URGENT) {
        p.lower(RUNS_URGENT);
        let (debt, now) = (&p.private().debt, clock::now());
        debt.owed.update(|owed| owed + now.saturating_sub(debt.as_of.replace(now)));
        if debt.owed.get() >= MAX_DEBT {
            debt.owed.set(0);
            p.watch.respite_ends.store(now + RESPITE, Relaxed);
            p.raise(OVER_BUDGET);
        }
    }
}
