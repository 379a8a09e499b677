//! Sysmon's notes on one P. Only that P's core writes them, unless a field says otherwise.

use crate::machine::clock::NEVER;
use core::sync::atomic::AtomicU64;

#[derive(Default)]
pub struct Watch {
    /// The schedule tick at the last visit, and when it was first seen.
    pub tick: AtomicU64,
    pub since: AtomicU64,
    /// The time between visits, which doubles.
    pub interval: AtomicU64,
    /// When the APIC timer will fire.
    pub armed_for: AtomicU64,
    /// When the pending `SLICE_OVER` was raised.
    pub requested_at: AtomicU64,
    /// When sysmon first saw the pending `RESCHEDULE`. The scheduler resets it.
    pub hurried_at: AtomicU64,
    /// When `OVER_BUDGET` ends. The scheduler writes it before raising that.
    pub respite_ends: AtomicU64,
    /// When diagnostics want the timer. Any core may bring it forward.
    pub observer_due: AtomicU64,
}

impl Watch {
    pub fn new() -> Self {
        Self { hurried_at: NEVER.into(), observer_due: NEVER.into(), ..Self::default() }
    }
}
