//! What most programs need: `use gokern::prelude::*;`.

pub use crate::time::{Duration, Instant, sleep};
pub use crate::{Context, Receiver, Sender, chan, go, recover, scope, select, yield_now};
pub use crate::{dbg, eprint, eprintln, print, println};
pub use crate::{env, io, runtime, sync, time};
pub use alloc::borrow::ToOwned;
pub use alloc::boxed::Box;
pub use alloc::string::{String, ToString};
pub use alloc::sync::Arc;
pub use alloc::vec::Vec;
pub use alloc::{format, vec};
pub use core::hint::black_box;
