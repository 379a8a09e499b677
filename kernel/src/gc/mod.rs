//! A concurrent, precise collector, for data that is shared or cyclic.
//!
//! ```
//! # use gokern::prelude::*;
//! use gokern::gc::{Gc, GcMutex, Trace};
//!
//! #[derive(Trace)]
//! struct Node {
//!     name: String,
//!     edges: GcMutex<Vec<Gc<Node>>>,
//! }
//!
//! let create_node = |name: &str| Gc::new(Node { name: name.into(), edges: GcMutex::default() });
//! let (first, second) = (create_node("first"), create_node("second"));
//! first.edges.lock().push(second.clone());
//! second.edges.lock().push(first.clone());
//! drop(second);
//! runtime::gc();
//! assert_eq!(first.edges.lock()[0].name, "second");
//! ```

// Every `Gc` is in one of three states, and the collector knows which:
//
// | State  | Where the `Gc` is                        | How the marker finds it                 |
// |--------|------------------------------------------|-----------------------------------------|
// | root   | anywhere else                            | it owns a slot of the root table        |
// | edge   | in an object, outside any `GcMutex`      | through the object's `TraceFields`      |
// | linked | in a `GcMutex` that was idle when listed | its slot is in that mutex's edge list   |
//
// A `Gc` is created as a root. `Gc::new` turns those in its value into edges. From then on safe
// code has only `&` access to them, so an edge is never moved or dropped while its object lives.
// Nothing scans stacks or registers, so safety does not depend on how code is compiled.
//
// Marking keeps what was reachable at the first pause (snapshot at the beginning), and new objects
// are black. A reference can disappear in two ways, and `barrier` shades its object in both: a
// root slot is released, or a `GcCell` is overwritten.
//
// Each paragraph of modules imports only from those before it.

mod code_address;

mod heap;

mod work;

mod barrier;

mod roots;

mod handle;
mod slice;

mod atomic_handle;
mod edge_list;

mod trace;

mod mark;

mod pacer;

mod destructors;
mod stats;

mod sweep;

pub(crate) mod cycle;

mod allocate;

mod pointer;

mod cell;
pub mod debug;
#[doc(hidden)]
pub mod derive_support;
mod mutex;

pub use cell::{GcCell, GcPointer};
pub use destructors::wait_for_destructors;
pub use gokern_derive::Trace;
pub(crate) use heap::arena::bytes_used;
pub use mutex::{GcMutex, GcMutexGuard};
pub use pacer::set_percent;
pub use pointer::Gc;
pub use stats::{Stats, stats};
pub use trace::{NoGc, Trace, TraceFields, Tracer};
