//! Calling the program's `fn main`, as goroutine 1.

use crate::backends::logger;
use crate::{Builder, runtime};
use core::fmt::Debug;

unsafe extern "C" {
    /// Written by rustc. It hands the program's own `main` to [`start`].
    safe fn main(argc: isize, argv: *const *const u8) -> isize;
}

pub fn spawn() {
    logger::install();
    Builder::new().name("main").go_detached(|| {
        let status = main(0, core::ptr::null());
        runtime::exit(status as i32)
    });
}

#[lang = "start"]
fn start<T: Termination + 'static>(
    main: fn() -> T,
    _argc: isize,
    _argv: *const *const u8,
    _sigpipe: u8,
) -> isize {
    // Inlined into rustc's `main`, which has no debug information, it would lose its lines.
    core::hint::black_box(main)().status()
}

/// What `main` may return.
#[lang = "termination"]
#[diagnostic::on_unimplemented(
    message = "`main` must return `()`, `!` or a `Result`, not `{Self}`"
)]
pub trait Termination {
    fn status(self) -> isize;
}

impl Termination for () {
    fn status(self) -> isize {
        0
    }
}

impl Termination for ! {
    fn status(self) -> isize {
        self
    }
}

impl<T: Termination, E: Debug> Termination for Result<T, E> {
    fn status(self) -> isize {
        self.map(T::status).unwrap_or_else(|error| {
            crate::eprintln!("Error: {error:?}");
            1
        })
    }
}
