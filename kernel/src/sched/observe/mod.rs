//! Describing that state, for crash reports, diagnostics and the leak search. Nothing here
//! decides what runs, so a reader of the scheduler can skip it.

pub mod holder;
pub mod load;
pub mod report;
pub mod trace;

pub mod dump;
pub mod stall;
pub mod stopped_world;
