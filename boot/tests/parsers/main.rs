//! Seeded random bytes for each parser. `fuzz/` feeds the same checks, guided by coverage.

mod checks;

use checks::link;

/// Short inputs over few values reach further into a parser than uniform bytes do.
fn holds_for_random_bytes(check: fn(&[u8]), cases: u64) {
    for seed in 0..cases {
        let mut random = fastrand::Rng::with_seed(seed);
        let alphabet: Vec<u8> = (0..random.usize(1..40)).map(|_| random.u8(..)).collect();
        let len = random.usize(..1 << (seed % 10));
        let mut byte = |_| match random.u8(..8) {
            0 => random.choice([0, 1, 0xff]).unwrap(),
            _ => *random.choice(&alphabet).unwrap(),
        };
        let bytes: Vec<u8> = (0..len).map(&mut byte).collect();
        let outcome = std::panic::catch_unwind(|| check(&bytes));
        assert!(outcome.is_ok(), "seed {seed}: {bytes:x?}");
    }
}

#[test]
fn serial_framing() {
    holds_for_random_bytes(checks::serial_framing, 5000);
}

#[test]
fn settings() {
    holds_for_random_bytes(checks::settings, 5000);
}

#[test]
fn test_events() {
    holds_for_random_bytes(checks::test_events, 5000);
}

#[test]
fn bundle() {
    holds_for_random_bytes(checks::bundle, 5000);
}

#[test]
fn trace_stream() {
    holds_for_random_bytes(checks::trace_stream, 3000);
}
