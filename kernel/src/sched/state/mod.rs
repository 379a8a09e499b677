//! What the scheduler keeps: goroutines, Ps, their queues and timers, and its settings.

pub mod attention;
pub mod knobs;
mod read_locks;
pub mod stats;
pub mod timers;
mod watch;

pub mod goroutine;

mod private;
pub mod shared_queue;

pub mod processor;

pub mod global_queue;

pub mod idle;
