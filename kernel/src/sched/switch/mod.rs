//! Getting into and out of goroutines, with their consent or without.

pub mod growth;
mod save_areas;

pub mod dispatch;

pub mod preempt;
