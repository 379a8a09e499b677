//! What an interrupt can tell about the goroutine that holds its P.

use crate::arch::context::{self, Position};
use crate::arch::traps::TrapFrame;
use crate::cpu::{self, PreemptOff};
use crate::machine::backtrace::Tip;
use crate::machine::clock::Nanos;
use crate::machine::program;
use crate::sched::state::attention::STOP;
use crate::sched::state::goroutine::Goroutine;
use crate::sched::state::knobs;
use crate::sched::state::processor::{self, Local, Status};
use core::fmt;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::safe_points::is_safe_point;

/// A goroutine that has a P.
pub struct Holder {
    pub p: usize,
    pub(in crate::sched) goroutine: NonNull<Goroutine>,
    pub tip: Tip,
    pub obstacle: Obstacle,
    /// When its slice began, as far as sysmon knows.
    pub since: Nanos,
}

// SAFETY: the pointer is followed only while the goroutine's core is stopped.
unsafe impl Send for Holder {}

/// Why a goroutine still has its P.
#[derive(Clone, Copy, Hash)]
pub enum Obstacle {
    Dumping,
    Paused,
    Masked,
    StopsWorld,
    NoPreempt,
    Runtime,
    NotAsked,
    SignalsOff,
    UnsafePoint,
    JustAsked,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dumping => "asked for this dump",
            Self::Paused => "paused for stop_the_world",
            Self::Masked => "cannot be preempted: interrupts are masked",
            Self::StopsWorld => "cannot be preempted: inside stop_the_world",
            Self::NoPreempt => "cannot be preempted: inside no_preempt",
            Self::Runtime => "cannot be preempted: inside the runtime",
            Self::NotAsked => "not asked to stop",
            Self::SignalsOff => "cannot be preempted: asyncpreemptoff=1, and no prologue check",
            Self::UnsafePoint => "cannot be preempted: not at a safe point",
            Self::JustAsked => "asked to stop, and at a safe point",
        })
    }
}

impl Holder {
    /// The goroutine that the handler of `frame` interrupted, if any.
    pub fn interrupted(off: &PreemptOff, frame: &TrapFrame) -> Option<Self> {
        // SAFETY: the frame stays on its stack until the interrupted code has cleared this.
        match unsafe { Local::if_adopted(off)?.paused.load(Relaxed).as_ref() } {
            Some(tip) => Self::of(off, tip.position().into(), Obstacle::Paused),
            None => Self::of(off, frame.into(), obstacle(off, frame)),
        }
    }

    fn of(off: &PreemptOff, tip: Tip, obstacle: Obstacle) -> Option<Self> {
        let p = Local::of(off);
        let goroutine = p.current()?;
        let since = if p.is_slice_watched() {
            p.watch.since.load(Relaxed)
        } else {
            p.core.coarse_time.load(Relaxed)
        };
        Some(Self { p: p.id, goroutine, tip, obstacle, since })
    }
}

/// The goroutine that has called this, and got to `position`.
pub fn caller(off: &PreemptOff, position: Position) -> Option<Holder> {
    Holder::of(off, position.into(), Obstacle::Dumping)
}

fn obstacle(off: &PreemptOff, frame: &TrapFrame) -> Obstacle {
    let p = Local::of(off);
    if !frame.had_interrupts_on() && !context::is_system_address(frame.stack_pointer) {
        Obstacle::Masked
    } else if !p.needs(STOP) && processor::all().iter().any(|other| other.needs(STOP))
        || p.is_stopper()
    {
        Obstacle::StopsWorld
    } else if off.core_local().program_tokens.load(Relaxed) != 0 {
        Obstacle::NoPreempt
    } else if cpu::is_in_runtime(off) {
        Obstacle::Runtime
    } else if !p.has_request() {
        Obstacle::NotAsked
    } else if !knobs::async_preemption() {
        Obstacle::SignalsOff
    } else if !is_safe_point(program::bundle().unsafe_ranges, frame.pc as u64) {
        Obstacle::UnsafePoint
    } else {
        Obstacle::JustAsked
    }
}

/// Whether the handler interrupted a P that was at work, not halted or paused.
pub fn is_busy(p: Local<'_>) -> bool {
    p.is(Status::Running)
}

/// Whether the interrupted code was the runtime's or a handler's. A goroutine may then
/// be neither current, suspended nor in a queue.
pub fn is_mid_step(off: &PreemptOff, frame: &TrapFrame) -> bool {
    Local::if_adopted(off).is_some_and(is_busy)
        && (cpu::is_in_runtime(off) || context::is_system_address(frame.stack_pointer))
}
