//! Channels, with any number of senders and receivers, and `select!`.

mod cases;
mod dynamic;
mod ends;
mod errors;
mod iter;
mod macros;
mod select;
pub(crate) mod shared;
mod waiting;

pub use dynamic::{Select, SelectedOperation};
pub use ends::{Receiver, Sender, chan};
pub use errors::*;
pub use iter::{IntoIter, Iter, TryIter};

/// What `select!` expands to.
#[doc(hidden)]
pub mod expansion {
    pub use super::select::{Patience, select_among};
}
