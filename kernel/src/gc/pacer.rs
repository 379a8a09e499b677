//! When to collect, and how much marking an allocation must do.
//!
//! Other memory (the ordinary heap, stacks and the root table) counts both as live data and as
//! growth. A small dead object can own much of it, and it competes with dead objects for frames.

use super::heap::{arena, spans};
use super::{mark, roots};
use crate::cpu::Lazy;
use crate::machine::program;
use crate::memory::{self, heap, stack};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use gokern_abi::settings::Settings;

/// A smaller heap may grow as if it were this large.
const MIN_BASIS: usize = 4 << 20;
const MIN_HEADROOM: usize = 64 << 10;
/// A collection starts when this many quarters of the headroom are used, and must end by this
/// many. The last quarter is for the heap's tables, and for free slots in its spans.
const TRIGGER_QUARTERS: usize = 2;
const LIMIT_QUARTERS: usize = 3;
const PERCENT_OFF: u32 = u32::MAX;
/// After this many collections in a row that each make room for next to nothing, memory is out.
const MAX_CONSECUTIVE_EXHAUSTIONS: usize = 6;

/// The objects that the last collection found alive.
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The objects that have been allocated since that one began.
static ALLOCATED_BYTES: AtomicUsize = AtomicUsize::new(0);
/// `ALLOCATED_BYTES` and [`Budget::growth`] when the current marking began.
static ALLOCATED_BEFORE_MARKING: AtomicUsize = AtomicUsize::new(0);
static GROWTH_BEFORE_MARKING: AtomicUsize = AtomicUsize::new(0);
/// The part of other memory that does not count as growth.
static OTHER_BASELINE: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The objects that have been allocated since memory last ran out.
static ALLOCATED_SINCE_EXHAUSTION: AtomicUsize = AtomicUsize::new(0);

pub fn get_settings() -> &'static Settings {
    static SETTINGS: Lazy<Settings> = Lazy::new();
    SETTINGS
        .get_or(|| Settings::parse(program::bundle().env, drop).expect("they were read at boot"))
}

fn get_percent() -> &'static AtomicU32 {
    static PERCENT: Lazy<AtomicU32> = Lazy::new();
    PERCENT.get_or(|| AtomicU32::new(get_settings().gc_percent.unwrap_or(PERCENT_OFF)))
}

/// Sets what `GOGC` does: by how many percent the heap may grow between collections.
/// With `None` they start only when memory runs out. Returns the previous setting.
pub fn set_percent(new: Option<u32>) -> Option<u32> {
    Some(get_percent().swap(new.unwrap_or(PERCENT_OFF), Relaxed)).filter(|&old| old != PERCENT_OFF)
}

pub fn get_live_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

/// Live objects, and those that no collection has examined yet.
pub fn get_in_use_bytes() -> usize {
    get_live_bytes() + ALLOCATED_BYTES.load(Relaxed)
}

fn get_other_bytes() -> usize {
    heap::bytes_used() + stack::bytes_used() + roots::get_table_bytes()
}

/// The memory that further objects could have without a collection.
pub fn get_spare_bytes() -> usize {
    let unavailable = get_in_use_bytes() + roots::get_table_bytes() + spans::get_reserved_bytes();
    (memory::bytes_free() + arena::bytes_mapped()).saturating_sub(unavailable)
}

/// With less than this to spare after a collection, the program would do little else.
pub fn get_min_spare_bytes() -> usize {
    memory::bytes_total() / 32
}

pub fn record_allocation(bytes: usize) {
    ALLOCATED_BYTES.fetch_add(bytes, Relaxed);
    ALLOCATED_SINCE_EXHAUSTION.fetch_add(bytes, Relaxed);
}

/// Records that memory ran out after `cycle_count` collections, and returns whether it keeps doing
/// so at once. [`get_spare_bytes`] cannot tell: it counts free slots that the object does not fit.
pub fn record_exhaustion(cycle_count: usize) -> bool {
    static LAST_CYCLE_COUNT: AtomicUsize = AtomicUsize::new(0);
    static CONSECUTIVE_COUNT: AtomicUsize = AtomicUsize::new(0);
    // Goroutines that run out together count once.
    if LAST_CYCLE_COUNT.swap(cycle_count, Relaxed) != cycle_count {
        let was_immediate = ALLOCATED_SINCE_EXHAUSTION.swap(0, Relaxed) < get_min_spare_bytes() / 4;
        let count = if was_immediate { CONSECUTIVE_COUNT.load(Relaxed) + 1 } else { 0 };
        CONSECUTIVE_COUNT.store(count, Relaxed);
    }
    CONSECUTIVE_COUNT.load(Relaxed) >= MAX_CONSECUTIVE_EXHAUSTIONS
}

/// Calls `run_destructors`. The memory that they free was not live after all.
pub fn record_destructors<T>(run_destructors: impl FnOnce() -> T) -> T {
    let before = heap::bytes_used();
    let result = run_destructors();
    let freed_bytes = before.saturating_sub(heap::bytes_used());
    OTHER_BASELINE.update(Relaxed, Relaxed, |baseline| baseline.saturating_sub(freed_bytes));
    result
}

pub fn record_mark_start() {
    ALLOCATED_BEFORE_MARKING.store(ALLOCATED_BYTES.load(Relaxed), Relaxed);
    GROWTH_BEFORE_MARKING.store(Budget::now().growth, Relaxed);
}

pub fn record_mark_termination() {
    LIVE_BYTES.store(mark::get_marked_bytes(), Relaxed);
    ALLOCATED_BYTES.fetch_sub(ALLOCATED_BEFORE_MARKING.load(Relaxed), Relaxed);
    OTHER_BASELINE.store(get_other_bytes(), Relaxed);
}

/// How far memory has grown since the last collection, and how far it may.
pub struct Budget {
    growth: usize,
    headroom: usize,
}

impl Budget {
    pub fn now() -> Self {
        let other_bytes = get_other_bytes();
        let baseline = other_bytes.min(OTHER_BASELINE.load(Relaxed));
        if baseline < OTHER_BASELINE.load(Relaxed) {
            OTHER_BASELINE.fetch_min(baseline, Relaxed);
        }
        let growth = ALLOCATED_BYTES.load(Relaxed) + other_bytes - baseline;
        let headroom = match get_percent().load(Relaxed) {
            PERCENT_OFF => 2 * memory::bytes_total(),
            percent => {
                let basis = (get_live_bytes() + baseline).max(MIN_BASIS);
                // Half is left for stacks and other allocations that cannot wait for a collection.
                let affordable = ((get_spare_bytes() + growth) / 2).max(get_min_spare_bytes());
                (basis / 100).saturating_mul(percent as usize).max(MIN_HEADROOM).min(affordable)
            }
        };
        Self { growth, headroom }
    }

    /// The size that the collected heap should stay within.
    pub fn get_goal(&self) -> usize {
        get_live_bytes() + self.headroom
    }

    fn get_trigger(&self) -> usize {
        self.headroom / 4 * TRIGGER_QUARTERS
    }

    fn get_limit(&self) -> usize {
        self.headroom / 4 * LIMIT_QUARTERS
    }

    pub fn is_collection_due(&self) -> bool {
        self.growth >= self.get_trigger()
    }

    /// Whether allocation must wait for marking to end.
    pub fn is_spent(&self) -> bool {
        self.growth >= self.get_limit()
    }

    /// How many bytes the allocator of `bytes` must mark, for marking to end within the budget even
    /// if every object is alive. It is zero while other markers keep that pace.
    pub fn get_assist_bytes(&self, bytes: usize) -> usize {
        let max_work =
            get_live_bytes() + ALLOCATED_BEFORE_MARKING.load(Relaxed) + roots::get_table_bytes();
        let rate = max_work.div_ceil(self.get_limit() - self.get_trigger());
        let due =
            self.growth.saturating_sub(GROWTH_BEFORE_MARKING.load(Relaxed)).saturating_mul(rate);
        due.saturating_sub(mark::get_marked_bytes()).min(bytes.saturating_mul(rate))
    }
}
