//! Watching a program: traces, profiles, dumps, `schedtrace`, the live view, the debugger and
//! the search for leaked goroutines.
//!
//! All but the leak search must work while goroutines cannot run, so it runs in interrupt handlers.
//! The scheduler's side is `sched::{trace, holder, dump, load}`.

mod debugger;
pub mod freeze;
pub mod leaks;
pub mod live;
mod profile;
pub mod quit;
mod schedtrace;

use crate::arch::traps::TrapFrame;
use crate::cpu::Lazy;
use crate::machine::clock::{self, NEVER, Nanos};
use crate::machine::program;
use crate::sched::processor::{self, Local};
use crate::sched::{dump, sysmon, trace};
use gokern_abi::recording::Purpose;
use gokern_abi::settings::Settings;

/// Events for each P: enough for 20 ms of nothing but switches on a fast core.
const TRACE_CAPACITY: usize = 1 << 18;

/// Set by the live view, so that a program without one does not carry its code.
static LIVE_TICK: Lazy<fn() -> Nanos> = Lazy::new();

/// Starts what `settings` ask for. The Ps exist, and no goroutine does.
pub fn init(settings: Settings) {
    dump::reserve();
    if let Some(millis) = settings.schedtrace_millis {
        schedtrace::start(millis);
        sysmon::observe(&processor::all()[0]);
    }
    if !program::bundle().hosted {
        return;
    }
    quit::listen();
    if settings.traces {
        trace::recorders(TRACE_CAPACITY).announce(Purpose::Trace);
        trace::start();
    }
    if settings.profiles {
        profile::start();
        processor::all().iter().for_each(sysmon::observe);
    }
    if settings.awaits_debugger {
        debugger::wait();
    }
}

/// For the timer's handler, before sysmon sets the timer again.
#[inline]
pub fn on_timer(p: Local<'_>, frame: &TrapFrame) {
    #[cold]
    #[inline(never)]
    fn tick(p: Local<'_>, frame: &TrapFrame) {
        sysmon::run_observer(p, || {
            let next_sample = profile::tick(p, frame, clock::now());
            if p.id != 0 {
                return next_sample;
            }
            next_sample.min(schedtrace::tick()).min(LIVE_TICK.get().map_or(NEVER, |tick| tick()))
        });
    }

    if sysmon::is_observed(p) {
        tick(p, frame);
    }
}
