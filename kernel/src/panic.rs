//! Panics: unwound to a `recover` if there is one, and otherwise the program's end.

use crate::arch::context::{self, Position};
use crate::cpu::{self, PreemptOff};
use crate::sched::goroutine::OnPanic;
use crate::sched::processor::{self, Local};
use crate::sched::report;
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use core::fmt::{self, Write};
use core::mem::MaybeUninit;
use core::panic::PanicInfo;
use unwinding::abi::UnwindException;
use unwinding::panicking::{self, Exception};

/// A panic that [`recover`] caught.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panic {
    message: String,
    location: String,
}

impl Panic {
    /// The text given to `panic!`.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The file, line and column of the panic.
    pub fn location(&self) -> &str {
        &self.location
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "panicked at {}: {}", self.location, self.message)
    }
}

impl core::error::Error for Panic {}

/// Runs `work`, and catches a panic in it, after running the destructors on the way.
///
/// It covers this goroutine only. Stack overflow, exhausted memory and CPU faults
/// are fatal regardless.
///
/// ```
/// # use gokern::prelude::*;
/// let panic = recover(|| panic!("bad request")).unwrap_err();
/// assert_eq!(panic.message(), "bad request");
/// ```
pub fn recover<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    processor::with_current(|goroutine| {
        let outer = goroutine.on_panic.replace(OnPanic::Unwind);
        let result = panicking::catch_unwind(work);
        goroutine.on_panic.set(outer);
        result.map_err(|panic| panic.expect("only the panic handler unwinds"))
    })
}

#[repr(C)]
struct InFlight {
    header: MaybeUninit<UnwindException>,
    panic: Panic,
}

// SAFETY: the pointer is to the start of a box, which `unwrap` takes back once.
unsafe impl Exception for Panic {
    const CLASS: [u8; 8] = *b"GOKNRUST";

    fn wrap(panic: Self) -> *mut UnwindException {
        Box::into_raw(Box::new(InFlight { header: MaybeUninit::zeroed(), panic })).cast()
    }

    unsafe fn unwrap(header: *mut UnwindException) -> Self {
        // SAFETY: the trait passes only what `wrap` returned.
        unsafe { Box::from_raw(header.cast::<InFlight>()) }.panic
    }
}

#[panic_handler]
fn on_panic(info: &PanicInfo<'_>) -> ! {
    let position = Position::here();
    let location = info.location().expect("every panic has a location");
    let crash = |kind: &str, message: &dyn fmt::Display| -> ! {
        report::crash_at(position, format_args!("{kind}: {message}\n\tat {location}"))
    };
    let Some(action) = begin_panic(position) else { crash("fatal error", &info.message()) };
    if action == OnPanic::CrashAsNested {
        crash("fatal error: panic while panicking", &info.message());
    }
    // Formatting runs the program's code, which may need other goroutines to run.
    let mut message = Message::default();
    let _ = write!(message, "{}", info.message());
    if message.is_cut_short {
        crash("panic", &info.message());
    }
    if action == OnPanic::Unwind && info.can_unwind() {
        // This returns only if a frame on the way has no unwinding tables.
        let _ = panicking::begin_panic(Panic {
            message: message.text.clone(),
            location: location.to_string(),
        });
    }
    crash("panic", &message.text)
}

/// What the goroutine wants done, or `None` for a panic inside the runtime.
fn begin_panic(position: Position) -> Option<OnPanic> {
    let off = PreemptOff::enter();
    if cpu::is_in_runtime(&off) || context::is_system_address(position.frame_pointer) {
        return None;
    }
    Local::if_adopted(&off)?
        .with_current(|goroutine| goroutine.on_panic.replace(OnPanic::CrashAsNested))
}

/// A string that gives up when memory runs out, since that may be why it is needed.
#[derive(Default)]
struct Message {
    text: String,
    is_cut_short: bool,
}

impl Write for Message {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.is_cut_short |= self.text.try_reserve(piece.len()).is_err();
        if self.is_cut_short { Err(fmt::Error) } else { self.text.write_str(piece) }
    }
}
