//! Interrupts that goroutines wait for.
//!
//! Each has a line of the scheduler's, and the device vector of the same number. The
//! handler only counts and signals; a waiter compares the count with the last it saw.

use crate::arch::apic;
use crate::cpu::PreemptOff;
use crate::io::{Error, ErrorKind, Result};
use crate::machine::clock::Nanos;
use crate::machine::firmware::Wire;
use crate::machine::interrupts::{self, DEVICE_VECTORS};
use crate::sched::alarm::{Alarm, Ring};
use crate::sched::goroutine::WaitReason;
use crate::sched::lines::{self, Line};
use crate::sched::park::park_unlocking;
use crate::sched::processor::Local;
use crate::sync::Mutex;
use crate::time::{Duration, Instant};
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU64};

/// The core that takes devices' interrupts. Its P never retires.
const CORE: usize = 0;

const NO_ROUTE: Error = Error::new(ErrorKind::Unsupported, "the interrupt cannot be routed");

/// Line 0 is the console's.
static NEXT_LINE: AtomicU8 = AtomicU8::new(1);
static COUNTS: [AtomicU64; DEVICE_VECTORS] = [const { AtomicU64::new(0) }; _];

/// An interrupt, usually from [`pci::Handle::irq`](super::pci::Handle::irq).
///
/// Several that come between two waits count as one, and devices can share a wire. So
/// after each wait a driver asks its device what happened, and acknowledges that.
/// Each clone sees every interrupt. A program can make 31, and they are never freed.
#[derive(Debug)]
pub struct Irq {
    line: u8,
    seen: AtomicU64,
}

impl Irq {
    /// An interrupt that only [`Self::raise`] fires, for a device made of software.
    ///
    /// ```
    /// let irq = gokern::hw::Irq::new().unwrap();
    /// irq.raise();
    /// irq.wait();
    /// ```
    pub fn new() -> Result<Self> {
        let take = |line| (usize::from(line) < DEVICE_VECTORS).then_some(line + 1);
        let all_used = Error::new(ErrorKind::QuotaExceeded, "all 31 interrupts are in use");
        NEXT_LINE.try_update(Relaxed, Relaxed, take).map(Self::on_line).or(Err(all_used))
    }

    /// With the address to which a device writes the value, to fire it.
    pub(super) fn for_message() -> Result<(Self, u32, u32)> {
        let (address, irq) = (interrupts::message_address(CORE).or(Err(NO_ROUTE))?, Self::new()?);
        let value = irq.vector().into();
        Ok((irq, address, value))
    }

    pub(super) fn for_wire(wire: Wire) -> Result<Self> {
        static ROUTING: Mutex<()> = Mutex::new(());
        let _turn = ROUTING.lock();
        if let Some(vector) = interrupts::vector_of(wire) {
            return Ok(Self::on_line(vector - apic::FIRST_DEVICE));
        }
        let irq = Self::new()?;
        interrupts::route_pci(wire, irq.vector(), CORE).or(Err(NO_ROUTE))?;
        Ok(irq)
    }

    fn on_line(line: u8) -> Self {
        Self { line, seen: COUNTS[usize::from(line)].load(SeqCst).into() }
    }

    fn vector(&self) -> u8 {
        apic::FIRST_DEVICE + self.line
    }

    /// Blocks this goroutine until an interrupt has come since the last wait. That is
    /// not a deadlock, however long it takes.
    pub fn wait(&self) {
        lines::expecting(|| self.wait_in_background());
    }

    /// [`Self::wait`], for no longer than `timeout`. Returns whether an interrupt came.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        let (deadline, alarm) = (Instant::now() + timeout, Alarm::new(Timeout(Line(self.line))));
        alarm.hold().set(deadline.deadline());
        let has_fired = lines::expecting(|| self.wait_unless(|| Instant::now() >= deadline));
        alarm.hold().cancel();
        has_fired
    }

    /// Fires the interrupt, as its device would.
    pub fn raise(&self) {
        fire(self.line, &PreemptOff::enter());
    }

    /// A wait that does not by itself keep the program from being deadlocked.
    pub(crate) fn wait_in_background(&self) {
        self.wait_unless(|| false);
    }

    fn wait_unless(&self, is_late: impl Fn() -> bool) -> bool {
        interrupts::listen(self.vector());
        loop {
            // An interrupt after this look wakes the waiters only once the lock is free.
            let waiters = Line(self.line).waiters();
            let count = COUNTS[usize::from(self.line)].load(SeqCst);
            let has_fired = self.seen.swap(count, Relaxed) != count;
            if has_fired || is_late() {
                return has_fired;
            }
            drop(park_unlocking(waiters, WaitReason::Interrupt, |all, wakeup| all.push(wakeup)));
        }
    }
}

impl Clone for Irq {
    fn clone(&self) -> Self {
        Self { line: self.line, seen: self.seen.load(Relaxed).into() }
    }
}

/// The handler of every vector that the kernel does not use itself.
pub(crate) fn on_interrupt(p: Local<'_>, vector: u8) {
    let line = vector.wrapping_sub(apic::FIRST_DEVICE);
    if let Some(count) = COUNTS.get(usize::from(line)) {
        count.fetch_add(1, SeqCst);
        Line(line).signal(p);
    }
}

fn fire(line: u8, off: &PreemptOff) {
    COUNTS[usize::from(line)].fetch_add(1, SeqCst);
    wake(Line(line), off);
}

fn wake(line: Line, _: &PreemptOff) {
    let woken = core::mem::take(&mut *line.waiters());
    woken.wake_all();
}

/// Has a line's waiters look at the time.
struct Timeout(Line);

impl Ring for Timeout {
    fn ring(alarm: Arc<Alarm<Self>>, _: Nanos, off: &PreemptOff) {
        wake(alarm.0, off);
    }
}

/// Raises an interrupt at a set time, for a goroutine that waits in the background.
pub(crate) struct Reminder(Arc<Alarm<Raise>>);

struct Raise(u8);

impl Ring for Raise {
    fn ring(alarm: Arc<Alarm<Self>>, _: Nanos, off: &PreemptOff) {
        fire(alarm.0, off);
    }

    fn can_wake(&self) -> bool {
        false
    }
}

impl Reminder {
    pub fn new(irq: &Irq) -> Self {
        Self(Alarm::new(Raise(irq.line)))
    }

    /// Replaces the time that was set before.
    pub fn set(&self, deadline: Nanos) {
        let mut alarm = self.0.hold();
        alarm.cancel();
        alarm.set(deadline);
    }
}
