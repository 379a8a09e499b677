//! The state that the collector shares with running goroutines: root slots, object states and
//! work buffers. The kernel's `gc` module has the protocol, and `tests.rs` has its `loom` models.

mod object_state;
mod root_slot;
#[cfg(test)]
mod tests;
mod work_pool;

pub use object_state::{Color, ObjectState};
pub use root_slot::RootSlot;
pub use work_pool::{GcWork, WorkBuffer, WorkPool};
