//! The kernel's own `#[test]`s, in `kernel/tests`, on each kind of machine.

use crate::harness::{gokern, run};

pub const SHORT_SLICES: &str = "--env=GODEBUG=preemptus=100";

#[track_caller]
pub fn passes(suite: &str, options: &[&str]) {
    let outcome =
        run(gokern(["test", "--test", suite]).args(options)).ends_with("test result: ok.");
    assert!(
        outcome.text().contains(" 0 ignored") && !outcome.text().contains(" 0 passed"),
        "{outcome}"
    );
}

#[test]
fn runtime_with_xsave() {
    for cores in ["1", "2", "4"] {
        passes("runtime", &["--smp", cores, "--cpu", "max"]);
    }
}

#[test]
fn runtime_without_xsave() {
    for cores in ["1", "2", "4"] {
        passes("runtime", &["--smp", cores, "--cpu", "qemu64"]);
    }
}

#[test]
fn concurrency() {
    for (cores, cpu) in [("1", "max"), ("2", "qemu64"), ("4", "max")] {
        passes("concurrency", &["--smp", cores, "--cpu", cpu]);
    }
}

#[test]
fn concurrency_with_preemption_inside_each_primitive() {
    for cores in ["1", "2", "4"] {
        passes("concurrency", &["--smp", cores, SHORT_SLICES]);
    }
    // Here interrupts land between any two instructions, not only between blocks.
    passes("concurrency", &["--smp", "1", "--icount", SHORT_SLICES]);
}

#[test]
fn timing() {
    passes("timing", &["--smp", "1", "--icount", "--include-ignored"]);
}

#[test]
fn crashes() {
    passes("crashes", &["--smp", "2", "--mem", "256M"]);
}
