//! The scheduler. Each core is a P, and runs goroutines from its own queue.
//!
//! ```text
//!             spawn                  policy picks it,
//!               |                    switch enters it
//!               v     +---------------------------------+
//!           RUNNABLE -+                                 v
//!            ^     ^                                 RUNNING ---> returns (task)
//!            |     +-- yields, or sysmon has it --------+
//!            |         preempted                        |
//!            +-- wake ---------- PARKED <-------- park -+
//! ```
//!
//! A goroutine that is not running has exactly one token, which is the right to run it:
//! a `Runnable` in some queue, or a `Wakeup` with whatever it waits for.
//!
//! A first reading needs nine files:
//!
//! | Read | To see |
//! |---|---|
//! | `state/goroutine`, `state/attention`, `state/processor` | what there is |
//! | `park`, `wake/ready` | blocking and waking |
//! | `policy/schedule` | which goroutine runs next |
//! | `switch/dispatch` | how a core gets into it |
//! | `sysmon`, `switch/preempt` | how it is made to leave |
//!
//! Calls to `trace` and `report` change nothing that is scheduled. `lanes`, `loans` and
//! `budget` matter only to urgent and pinned goroutines.
//! `lull` matters only to the network.

// From the bottom up, as in `lib.rs`.
mod state;

mod observe;

pub mod sysmon;

mod wake;

mod policy;

mod switch;

pub mod park;

pub mod choice;
pub mod task;
pub mod world;

pub mod spawn;

pub use observe::{dump, holder, load, report, stall, stopped_world, trace};
pub use policy::packing;
pub use state::{goroutine, knobs, processor, stats};
pub use switch::{dispatch, growth, preempt};
pub use sysmon::watchdog;
pub use wake::{alarm, lines, loans, lull, ready};
