//! Crash reports, in the form that Go's users know.

use crate::arch::context::{self, Position};
use crate::cpu::PreemptOff;
use crate::machine::backtrace::Backtrace;
use crate::machine::shutdown;
use crate::sched::state::goroutine::Goroutine;
use crate::sched::state::processor::Local;
use core::fmt::{self, Display, Write};
use core::panic::Location;

/// Ends the program, blaming the goroutine on this core, which got to `position`.
/// `headline` is formatted after the other cores have stopped.
#[cold]
pub fn crash_at(position: Position, headline: fmt::Arguments<'_>) -> ! {
    let off = PreemptOff::enter();
    shutdown::crash(|out| {
        writeln!(out, "{headline}")?;
        let in_runtime = context::is_system_address(position.frame_pointer);
        let backtrace = Backtrace { from: position, in_full: in_runtime };
        let described = Local::if_adopted(&off)
            .and_then(|p| p.with_current(|current| describe(out, current, &"running", &backtrace)));
        described
            .unwrap_or_else(|| write!(out, "\nruntime stack of core {}:\n{backtrace}", off.core()))
    })
}

/// Ends the program with an error that `recover` cannot catch.
#[cold]
#[inline(never)]
pub fn fatal(error: fmt::Arguments<'_>) -> ! {
    crash_at(Position::here(), format_args!("fatal error: {error}"))
}

/// Ends the program because `bytes` could not be had for `purpose`.
#[cold]
pub fn out_of_memory(bytes: usize, purpose: &str) -> ! {
    let (free, total) = (crate::memory::bytes_free() >> 10, crate::memory::bytes_total() >> 10);
    fatal(format_args!(
        "out of memory: cannot allocate {bytes} bytes for {purpose} ({free} of {total} KiB free)"
    ))
}

pub(in crate::sched) fn describe(
    out: &mut dyn Write,
    goroutine: &Goroutine,
    state: &dyn Display,
    backtrace: &Backtrace,
) -> fmt::Result {
    let (id, name, site) = (goroutine.id, goroutine.name.as_deref(), goroutine.spawned_at);
    write!(out, "{}", Description { id, name, alike: 0, state, calls: backtrace, site })
}

/// One goroutine's paragraph in a report.
pub struct Description<'a> {
    pub id: u64,
    pub name: Option<&'a str>,
    /// How many others it stands for.
    pub alike: usize,
    pub state: &'a dyn Display,
    pub calls: &'a dyn Display,
    pub site: &'a Location<'a>,
}

impl Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\ngoroutine {}", self.id)?;
        self.name.iter().try_for_each(|name| write!(f, " {name:?}"))?;
        if self.alike != 0 {
            write!(f, " and {} more", self.alike)?;
        }
        write!(f, " [{}]:\n{}", self.state, self.calls)?;
        match self.id {
            1 => Ok(()),
            _ => writeln!(f, "created at {}", self.site),
        }
    }
}
