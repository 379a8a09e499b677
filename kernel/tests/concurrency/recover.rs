use crate::support::{Ledger, Spinners, assert_no_leak, in_parallel, ms};
use gokern::prelude::*;

#[inline(never)]
fn fail_at_depth(depth: usize, ledger: &Ledger) {
    let _held = ledger.issue(depth);
    assert!(depth > 0, "at the bottom");
    fail_at_depth(depth - 1, ledger);
}

#[test]
fn a_panic_runs_destructors_and_is_caught() {
    let ledger = Ledger::default();
    let panic = recover(|| fail_at_depth(50, &ledger)).unwrap_err();
    assert_eq!((panic.message(), ledger.outstanding()), ("at the bottom", 0));
    assert!(panic.location().contains("recover.rs:7:"), "{panic}");
    assert_eq!(recover(|| 3), Ok(3));
    assert!(recover(|| [0][black_box(1)]).unwrap_err().message().contains("out of bounds"));
    assert_no_leak(|| assert!(recover(|| fail_at_depth(0, &ledger)).is_err()));
}

#[test]
fn unwinding_can_be_preempted_and_can_block() {
    struct Sleepy;
    impl Drop for Sleepy {
        fn drop(&mut self) {
            yield_now();
            assert!(recover(|| panic!("inner")).is_err());
        }
    }
    let ledger = Ledger::default();
    in_parallel(6, |_| {
        for _ in 0..20 {
            let failed = recover(|| (Sleepy, fail_at_depth(5, &ledger)));
            assert_eq!(failed.err().unwrap().message(), "at the bottom");
        }
    });
    assert_eq!(ledger.outstanding(), 0);
}

#[test]
fn a_panic_releases_locks_and_restarts_the_world() {
    let (mutex, spinners) = (sync::Mutex::new(0), Spinners::new(1));
    assert!(recover(|| assert_eq!(*mutex.lock(), 1)).is_err());
    assert!(recover(|| runtime::no_preempt(|| runtime::no_preempt(|| panic!()))).is_err());
    assert!(recover(|| runtime::stop_the_world(|| panic!())).is_err());
    assert!(recover(|| critical_section::with(|_| panic!())).is_err());
    assert!(mutex.try_lock().is_some());
    spinners.wait_for_progress();
}

#[test]
fn a_scope_waits_for_its_goroutines_even_as_it_unwinds() {
    let mut has_finished = false;
    let failed = recover(|| {
        scope(|s| {
            s.go(|| {
                sleep(ms(3));
                has_finished = true;
            });
            panic!("in the scope's body");
        })
    });
    assert!(failed.is_err() && has_finished);
}
