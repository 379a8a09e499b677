//! What signals do. Ctrl-\ asks for a dump; the others tidy up, then end the command.

use super::{debugger, process, recording};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WANTS_DUMP: AtomicBool = AtomicBool::new(false);

/// Catches them from now on.
pub fn watch() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        let mut signals =
            Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM]).expect("these signals can be caught");
        let handle = |signal| match signal {
            SIGQUIT if process::RUNNING.lock().is_some() => WANTS_DUMP.store(true, Relaxed),
            _ => die_of(signal),
        };
        std::thread::spawn(move || signals.forever().for_each(handle));
    });
}

/// Whether Ctrl-\ was pressed since the last call.
pub fn take_dump_request() -> bool {
    WANTS_DUMP.swap(false, Relaxed)
}

/// Ends QEMU, then this process, as `signal` would have.
pub fn die_of(signal: i32) {
    // Held to the end, or the session would first report QEMU's death as its own.
    let mut running = process::RUNNING.lock();
    if let Err(error) = recording::finish() {
        crate::output::note(format_args!("{error:#}"));
    }
    debugger::remove_program();
    process::kill(&mut running);
    _ = signal_hook::low_level::emulate_default_handler(signal);
}
