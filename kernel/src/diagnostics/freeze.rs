//! Holding the other cores still, whatever they run, for as long as a dump takes.
//!
//! Stopping the world would wait for the very goroutine that is stuck. So each core is
//! held in an interrupt handler, at a moment when it is outside the runtime. One that
//! does not answer may have masked interrupts, and is asked by NMI. One that never
//! leaves the runtime is held at last wherever it is.
//!
//! The freezer has the console's lock: so there is only one, and no held core has that lock.

use crate::arch::apic;
use crate::arch::traps::TrapFrame;
use crate::cpu::{self, PreemptOff, tlb};
use crate::machine::clock::{self, MICROSECOND, Nanos, SECOND};
use crate::machine::console;
use crate::sched::dump::Dump;
use crate::sched::holder::{self, Holder};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::SeqCst;
use gokern_abi::MAX_CORES;
use spin::mutex::SpinMutex;

/// In each round, a core is asked so often and so far apart, and then gets an NMI.
const ATTEMPTS: usize = 20;
const PAUSE: Nanos = 100 * MICROSECOND;
const ROUNDS: usize = 100;

/// The freezer moves a core from `FREE` to `ASKED`, from there to `URGED` or `FORCED`
/// as it sends an NMI, and from `HELD` to `FREE`. The core moves itself to `HELD`, or
/// from `URGED` back to `ASKED`. It leaves `URGED` and `FORCED` only in the NMI.
const FREE: u8 = 0;
const ASKED: u8 = 1;
const URGED: u8 = 2;
const FORCED: u8 = 3;
const HELD: u8 = 4;

static STATES: [AtomicU8; MAX_CORES] = [const { AtomicU8::new(FREE) }; _];
/// What each held core was running. The freezer only ever tries these locks.
static HOLDERS: [SpinMutex<Option<Holder>>; MAX_CORES] = [const { SpinMutex::new(None) }; _];

/// Fills `dump`. `own` gives the holder of the core that ends up doing so.
pub fn gather(dump: &mut Dump, own: impl FnOnce(&PreemptOff) -> Option<Holder>) {
    console::while_locked(|| {
        let off = PreemptOff::enter();
        let others = cpu::others(&off);
        if hold(&off, others.clone()) {
            let held = others.clone().filter_map(|core| HOLDERS[core].try_lock()?.take());
            // SAFETY: each of the other cores spins in `stay`, where it saw its holder.
            unsafe { dump.gather(own(&off).into_iter().chain(held)) };
        }
        others.for_each(|core| STATES[core].store(FREE, SeqCst));
    });
    dump.arrange();
}

/// Returns whether all `cores` are held. One that ignores an NMI has crashed.
fn hold(off: &PreemptOff, cores: impl Iterator<Item = usize> + Clone) -> bool {
    let loose = || cores.clone().filter(|&core| STATES[core].load(SeqCst) != HELD);
    let all_are_held = |patience| clock::spin_until(patience, || loose().next().is_none());
    loose().for_each(|core| STATES[core].store(ASKED, SeqCst));
    let ask = |_| {
        // A core cannot leave the runtime until its TLB shootdown is acknowledged.
        tlb::catch_up(off);
        loose().for_each(|core| apic::interrupt(core, apic::FREEZE));
        all_are_held(PAUSE)
    };
    for urgency in core::iter::repeat_n(URGED, ROUNDS).chain([FORCED]) {
        if (0..ATTEMPTS).any(ask) {
            return true;
        }
        loose().filter(|&core| advance(core, ASKED, urgency)).for_each(apic::send_nmi);
        let have_answered = || loose().all(|core| STATES[core].load(SeqCst) != urgency);
        if !clock::spin_until(10 * SECOND, have_answered) {
            break;
        }
    }
    loose().next().is_none()
}

fn advance(core: usize, from: u8, to: u8) -> bool {
    STATES[core].compare_exchange(from, to, SeqCst, SeqCst).is_ok()
}

/// The handler of [`apic::FREEZE`].
pub fn on_interrupt(off: &PreemptOff, frame: &TrapFrame) {
    if !holder::is_mid_step(off, frame) {
        stay(off, frame, ASKED);
    }
}

/// Returns whether the NMI was a freezer's.
pub fn on_nmi(off: &PreemptOff, frame: &TrapFrame) -> bool {
    let is_declined = holder::is_mid_step(off, frame) && advance(off.core(), URGED, ASKED);
    is_declined || stay(off, frame, URGED) || stay(off, frame, FORCED)
}

fn stay(off: &PreemptOff, frame: &TrapFrame, expected: u8) -> bool {
    let state = &STATES[off.core()];
    if state.load(SeqCst) != expected {
        return false;
    }
    // An NMI can find its own core's handler here. That one had seen the same goroutine.
    if let Some(mut holder) = HOLDERS[off.core()].try_lock() {
        *holder = Holder::interrupted(off, frame);
    }
    if advance(off.core(), expected, HELD) {
        while state.load(SeqCst) == HELD {
            // As in `hold`: this core's interrupts are masked.
            tlb::catch_up(off);
            core::hint::spin_loop();
        }
    }
    true
}
