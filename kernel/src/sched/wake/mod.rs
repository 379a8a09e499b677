//! Making goroutines runnable: which queue each joins, and the alarms and interrupts
//! that wake them.

pub mod budget;
pub mod loans;

pub mod lanes;

pub mod ready;

pub mod lines;
pub mod lull;

pub mod alarm;
