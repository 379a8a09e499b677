//! The checks of `boot/tests/parsers`, under libFuzzer. An input's first byte picks one.

#![no_main]

#[path = "../../boot/tests/parsers/checks/mod.rs"]
mod checks;

use checks::{bundle, link, serial_framing, settings, test_events, trace_stream};

const CHECKS: [fn(&[u8]); 5] = [serial_framing, settings, test_events, bundle, trace_stream];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&which, bytes)) = input.split_first() {
        CHECKS[usize::from(which) % CHECKS.len()](bytes);
    }
});
