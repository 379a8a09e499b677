//! `log`: a line on standard error for each record, at the level that `RUST_LOG` gives.

use crate::machine::{clock, program};
use core::time::Duration;
use log::{LevelFilter, Log, Metadata, Record};

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let since_boot = Duration::from_nanos(clock::now());
        let (seconds, micros) = (since_boot.as_secs(), since_boot.subsec_micros());
        crate::eprintln!(
            "[{seconds:4}.{micros:06} {:5} {}] {}",
            record.level(),
            record.target(),
            record.args()
        );
    }

    fn flush(&self) {}
}

/// With `RUST_LOG=off` it leaves the place free for the program's own logger.
pub fn install() {
    let text =
        program::bundle().env.value_of("RUST_LOG").map(str::trim).filter(|text| !text.is_empty());
    let level = text.unwrap_or("info").parse().unwrap_or_else(|_| {
        crate::eprintln!("gokern: RUST_LOG: expected off, error, warn, info, debug or trace");
        crate::runtime::exit(gokern_abi::status::NO_VERDICT.into())
    });
    if level != LevelFilter::Off && log::set_logger(&Logger).is_ok() {
        log::set_max_level(level);
    }
}
