//! How the other users of memory reach the collector, which is a higher layer.
//!
//! The collector installs its hooks when it first takes memory. A program without a `Gc` never
//! does, and so links none of it.

use crate::cpu::PreemptOff;
use core::ops::Range;
use spin::Once;

/// A collection needs memory of its own: work buffers, and a goroutine for destructors. So an
/// allocation that would leave less than this collects first.
pub const COLLECTION_RESERVE_BYTES: usize = 256 << 10;

static HOOKS: Once<&CollectorHooks> = Once::new();

/// The collector's entry points. Each does nothing where the caller cannot block, except as noted.
pub struct CollectorHooks {
    /// Does the collector's share of work for `bytes` that the caller has allocated.
    pub assist_allocation: fn(bytes: usize),
    /// Calls `attempt`, which needs `bytes` of free memory, after each of a few collections,
    /// until it returns `true`.
    pub retry_after_collection: fn(bytes: usize, attempt: &mut dyn FnMut() -> bool),
    /// Starts a collection on another goroutine if one is due, and returns whether the caller
    /// should yield to it. It does not block, and the caller holds no lock of the runtime.
    pub request_collection: fn() -> bool,
    /// Visits the addresses of every collected object that has not been freed, for the leak search.
    /// The world is stopped.
    pub for_each_object: fn(visit: &mut dyn FnMut(Range<usize>)),
}

pub fn install(hooks: &'static CollectorHooks) {
    let _off = PreemptOff::enter();
    HOOKS.call_once(|| hooks);
}

#[inline]
pub fn get() -> Option<&'static CollectorHooks> {
    HOOKS.get().copied()
}

/// Calls `attempt`, which takes `bytes`, after collections until it succeeds or they free nothing.
pub fn retry_after_collection<T>(
    bytes: usize,
    mut attempt: impl FnMut() -> Option<T>,
) -> Option<T> {
    let mut result = None;
    (get()?.retry_after_collection)(bytes, &mut || {
        result = attempt();
        result.is_some()
    });
    result
}
