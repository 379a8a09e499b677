//! What the driver and the guests agree on.

#![no_std]

extern crate alloc;

mod samples;
pub mod work;
mod workloads;

pub use samples::Samples;
pub use workloads::{Group, WORKLOADS, Workload, named};

/// A guest's first line starts with this.
pub const READY: &str = "ready";
/// The gokern guest's second line, unless it is emulated.
pub const UNDER_KVM: &str = "under KVM";
/// A job's last line is this, then its [`Samples`].
pub const SAMPLES: &str = "samples";
/// Starts a line that says how many goroutines `parked` had room for.
pub const FITTED: &str = "fitted";
/// Starts a line that gives the longest pause of `trees`, in microseconds.
pub const WORST_PAUSE: &str = "worst pause";
/// Starts a line that gives the most memory that `trees` took, in MiB.
pub const PEAK_MEMORY: &str = "peak memory";
/// The `print` workload prints this, then the line's number.
pub const PRINTED: &str = "the quick brown fox jumps over lazy dog";
