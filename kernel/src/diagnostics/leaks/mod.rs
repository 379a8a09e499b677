//! Finding goroutines that are blocked for ever.
//!
//! To wake a goroutine takes a pointer to its descriptor, which it left with whatever it waits for.
//! So `search` traces memory, conservatively, from the statics and from the goroutines that need no
//! waking. Reaching a descriptor adds that goroutine's stack. The goroutines that are left have leaked.

mod address_set;
mod pieces;
mod scan;
mod search;

use crate::arch::collector::with_registers_on_stack;
use crate::cpu::PreemptOff;
use crate::machine::backtrace::Calls;
use crate::memory::stack::suspended::Suspended;
use crate::sched::report::Description;
use crate::sched::stopped_world::StoppedWorld;
use crate::sched::world::stop_the_world;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::hash::BuildHasher;
use core::panic::Location;
use foldhash::fast::FixedState;

/// A goroutine that nothing can wake. It prints as in a crash report, with a backtrace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leak {
    /// Its id, as in `runtime::goroutine_id`.
    pub id: u64,
    /// What `Builder::name` called it.
    pub name: Option<String>,
    /// What it is blocked in, such as `chan receive`.
    pub waits_for: String,
    /// Where it was started.
    pub spawned_at: &'static Location<'static>,
    /// Its calls, innermost first.
    pub backtrace: Arc<str>,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, name, waits_for: state, spawned_at: site, backtrace: calls } = self;
        let description =
            Description { id: *id, name: name.as_deref(), alike: 0, state, calls, site };
        f.write_str(description.to_string().trim_start())
    }
}

/// Stops the world, and lists by id the goroutines that are blocked on channels, locks or
/// each other, where no goroutine that can run could ever reach them.
///
/// A stale pointer can hide a leak.
///
/// ```
/// # use gokern::prelude::*;
/// for leak in runtime::leaked_goroutines() {
///     eprintln!("{leak}");
/// }
/// ```
#[inline]
pub fn leaked_goroutines() -> Vec<Leak> {
    with_registers_on_stack(|stack_pointer| {
        let mut leaks = stop_the_world(|| describe_leaks(&PreemptOff::enter(), stack_pointer));
        leaks.sort_unstable_by_key(|leak| leak.id);
        leaks
    })
}

fn describe_leaks(off: &PreemptOff, stack_pointer: usize) -> Vec<Leak> {
    let world = StoppedWorld::take(off, stack_pointer);
    // Leaks often share one backtrace.
    let (mut backtraces, hasher) =
        (address_set::HashMap::<u64, Arc<str>>::default(), FixedState::default());
    let describe = |stack: Suspended| {
        let (goroutine, calls) = (world.get_owner(&stack), Calls::suspended(&stack));
        let listing = || calls.listing(false).to_string().into();
        Leak {
            id: goroutine.id,
            name: goroutine.name.as_deref().map(String::from),
            waits_for: goroutine.wait_reason.get().to_string(),
            spawned_at: goroutine.spawned_at,
            backtrace: backtraces.entry(hasher.hash_one(&calls)).or_insert_with(listing).clone(),
        }
    };
    search::find_unreachable(off, &world, stack_pointer).map(describe).collect()
}
