//! The scheduler's controls and counters.

pub mod debug;
mod probes;

pub use crate::cpu::no_preempt;
pub use crate::diagnostics::leaks::{Leak, leaked_goroutines};
pub use crate::gc::cycle::collect as gc;
pub use crate::sched::knobs::gomaxprocs;
pub use crate::sched::load::{num_goroutine, stats};
pub use crate::sched::stats::Stats;
pub use crate::sched::world::{set_gomaxprocs, stop_the_world};

use crate::arch::context::Position;
use crate::cpu::{self, PreemptOff};
use crate::diagnostics::freeze;
use crate::machine::{crash_hooks, shutdown};
use crate::memory::{self, heap, stack};
use crate::sched::dump::Dump;
use crate::sched::{holder, processor};
use alloc::string::{String, ToString};

/// How many cores have started.
pub fn num_cpu() -> usize {
    cpu::online()
}

/// This goroutine's id. That of `main` is 1, and none is used twice.
pub fn goroutine_id() -> u64 {
    processor::with_current(|goroutine| goroutine.id)
}

/// The P that runs this goroutine, from 0. Outside [`no_preempt`] it can change at once.
#[inline]
pub fn current_p() -> usize {
    PreemptOff::enter().core()
}

/// Every goroutine's state, how long it has waited, and its backtrace, as Ctrl-\ prints
/// them. Goroutines that are alike share a paragraph.
///
/// The other cores are held still meanwhile, even if their goroutines cannot be preempted.
///
/// ```
/// # use gokern::prelude::*;
/// eprintln!("{}", runtime::dump_goroutines());
/// ```
#[inline(never)]
pub fn dump_goroutines() -> String {
    let (position, mut dump) = (Position::here(), Dump::new());
    freeze::gather(&mut dump, |off| holder::caller(off, position));
    dump.to_string()
}

/// What must finish before the end: the network's last sends.
pub(crate) static BEFORE_EXIT: spin::Once<fn()> = spin::Once::new();

/// Ends the program. As on Unix, the status is the low 8 bits of `code`.
///
/// If the caller may block, what has been sent on the network first gets time to arrive.
pub fn exit(code: i32) -> ! {
    if let Some(finish) = BEFORE_EXIT.get().filter(|_| crate::cpu::can_block()) {
        finish();
    }
    shutdown::exit(code as u8)
}

/// Has `hook` run when the program crashes, before the report, to make hardware safe.
///
/// Hooks run newest first, each once, after every other core has stopped wherever it
/// was. So a hook should write to its device and return: it can print and use atomics,
/// but it cannot block, and any lock may be held for good, the heap's included. One
/// that blocks, panics, faults, or runs for a second is given up, and the other hooks
/// and the report still follow. Only on a machine with one core can a hook escape that
/// limit, by masking interrupts. Hooks do not run on [`exit`].
///
/// ```
/// # use gokern::prelude::*;
/// # fn stop_motor() {}
/// runtime::on_crash(stop_motor);
/// ```
pub fn on_crash(hook: impl Fn() + Send + Sync + 'static) {
    crash_hooks::add(alloc::boxed::Box::new(hook));
}

/// Where the machine's memory has gone, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// All that the kernel manages.
    pub total: usize,
    /// What nothing uses.
    pub free: usize,
    /// The heap's pages, with the free blocks in them.
    pub heap: usize,
    /// Goroutine stacks and their page tables, with those kept for reuse.
    pub stacks: usize,
    /// The pages of the collected heap and of its tables.
    pub collected: usize,
}

/// How memory is used now.
pub fn memory() -> Memory {
    Memory {
        total: memory::bytes_total(),
        free: memory::bytes_free(),
        heap: heap::bytes_used(),
        stacks: stack::bytes_used(),
        collected: crate::gc::bytes_used(),
    }
}
