//! Reasons for a P to leave its fast path, a bit each. With none raised, a switch goes
//! straight from one goroutine to the next.

/// Sysmon wants the holder off. It is void once the schedule tick has moved.
pub const SLICE_OVER: u32 = 1 << 0;
/// The world is being stopped.
pub const STOP: u32 = 1 << 1;
/// The first alarm is due, or an interrupt line has fired.
pub const WAKEUPS_DUE: u32 = 1 << 2;
/// Sysmon has backed off, and must hear of new work or a new slice.
pub const DOZING: u32 = 1 << 3;
/// `GOMAXPROCS` no longer includes this P.
pub const RETIRED: u32 = 1 << 4;
/// The holder must visit the scheduler at once, and keeps its slice.
pub const RESCHEDULE: u32 = 1 << 5;
/// The holder is urgent, and its time must be charged.
pub const RUNS_URGENT: u32 = 1 << 6;
/// Urgent goroutines have had their budget, and wait behind ordinary ones.
pub const OVER_BUDGET: u32 = 1 << 7;
/// An ordinary goroutine that is pinned here waits.
pub const PINNED: u32 = 1 << 8;
/// Some goroutine has been lent urgency.
pub const LENDING: u32 = 1 << 9;
/// A goroutine may be in the wrong queue, after a loan or a new `GOMAXPROCS`.
pub const SWEEP: u32 = 1 << 10;
/// Memory is short, and stacks should be packed.
pub const PACK: u32 = 1 << 11;
/// Events are being recorded, which only the slow paths do.
pub const TRACING: u32 = 1 << 12;
