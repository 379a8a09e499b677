//! Holding `main` back until a debugger has had its chance.
//!
//! The host stops the machine here, where the program is mapped and every core is in
//! long mode, and sends a byte that is read once the debugger lets the machine go on.

use crate::machine::{console, input};
use gokern_abi::recording::Notice;

pub fn wait() {
    console::notify_host(Notice::AwaitsDebugger {});
    while !(input::on_interrupt() && input::take().is_some()) {
        core::hint::spin_loop();
    }
}
