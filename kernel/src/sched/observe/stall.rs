//! Telling the user about a `no_preempt` or `stop_the_world` that does not end.

use super::report;
use crate::arch::traps::TrapFrame;
use crate::machine::backtrace::Backtrace;
use crate::machine::clock::{self, NEVER, Nanos, SECOND};
use crate::machine::console::Unbuffered;
use crate::sched::state::processor::Local;
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};
use gokern_abi::MAX_CORES;

const PATIENCE: Nanos = 2 * SECOND;

/// For each P, the last section that a visit saw, and when to warn about it.
static SECTIONS: [(AtomicU32, AtomicU64); MAX_CORES] =
    [const { (AtomicU32::new(0), AtomicU64::new(0)) }; _];

/// For the timer's handler, which interrupted `frame`.
#[inline]
pub fn check(p: Local<'_>, frame: &TrapFrame) {
    if p.core.program_tokens.load(Relaxed) != 0 {
        check_section(p, frame);
    }
}

#[cold]
fn check_section(p: Local<'_>, frame: &TrapFrame) {
    let ((last_seen, warn_at), now) = (&SECTIONS[p.id], clock::now());
    let section = p.core.program_sections.load(Relaxed);
    if last_seen.swap(section, Relaxed) != section {
        warn_at.store(now + PATIENCE, Relaxed);
    } else if now >= warn_at.load(Relaxed) {
        warn_at.store(NEVER, Relaxed);
        let backtrace = Backtrace { from: frame.position(), in_full: false };
        p.with_current(|current| {
            writeln!(
                Unbuffered,
                "gokern: warning: 2 s inside no_preempt or stop_the_world. If this waits for a goroutine \
                 that is stopped, or that cannot be, it will never end."
            )?;
            report::describe(&mut Unbuffered, current, &"running", &backtrace)
        });
    }
}
