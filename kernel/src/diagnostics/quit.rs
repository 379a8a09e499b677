//! Go's SIGQUIT: print every goroutine, and end as a crash does.
//!
//! The host asks with an NMI to the first core, and repeats it until it is told to
//! stop. So the handler can let a bad moment pass.

use super::freeze;
use crate::arch::apic;
use crate::arch::traps::TrapFrame;
use crate::cpu::PreemptOff;
use crate::machine::clock::{self, MILLISECOND};
use crate::machine::{console, shutdown};
use crate::sched::dump::Dump;
use crate::sched::holder::{self, Holder};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use gokern_abi::recording::Notice;

/// How many NMIs may find the runtime at work before one is taken regardless.
const PATIENCE: u32 = 20;

static IS_LISTENING: AtomicBool = AtomicBool::new(false);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static DECLINED: AtomicU32 = AtomicU32::new(0);

/// Has this core, the first, take NMIs from outside as requests.
pub fn listen() {
    IS_LISTENING.store(true, Relaxed);
    apic::accept_external_nmi();
}

/// For an NMI that no other core sent.
pub fn on_nmi(off: &PreemptOff, frame: &TrapFrame) {
    if !IS_LISTENING.load(Relaxed) || off.core() != 0 || HAS_BEGUN.load(Relaxed) {
        return;
    }
    if holder::is_mid_step(off, frame) && DECLINED.fetch_add(1, Relaxed) < PATIENCE {
        return;
    }
    if clock::spin_until(MILLISECOND, console::is_unlocked) {
        now(off, frame);
    } else {
        // This core is inside the console, and takes the interrupt as it leaves.
        apic::interrupt(off.core(), apic::QUIT);
    }
}

/// For a handler that did not interrupt the console. It returns if the end has begun.
pub fn now(off: &PreemptOff, frame: &TrapFrame) {
    if HAS_BEGUN.swap(true, Relaxed) {
        return;
    }
    let (mut own, mut dump) = (Holder::interrupted(off, frame), Dump::last());
    console::notify_host(Notice::Quitting {});
    freeze::gather(&mut dump, |_| own.take());
    shutdown::crash(|out| write!(out, "\nSIGQUIT: quit\n{dump}"))
}
