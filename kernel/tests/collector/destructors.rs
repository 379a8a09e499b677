use crate::common::{Link, assert_is_list, collect, create_list, run_automatic_collections};
use crate::support::{Ledger, Tracked, us};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use gokern::gc::{self, Gc, GcMutex, Trace};
use gokern::prelude::*;

#[test]
fn each_dead_value_is_dropped_once_and_no_live_one() {
    let ledger = Ledger::default();
    (0..3000).for_each(|number| _ = Gc::new(ledger.issue(number)));
    (0..300).for_each(|len| _ = Gc::from_fn(len % 4, |number| ledger.issue(number)));
    let kept = Gc::from_fn(5000, |number| ledger.issue(number));
    for _ in 0..3 {
        collect();
        assert_eq!(ledger.outstanding(), 5000);
    }
    assert!(kept.iter().map(|tracked| tracked.number).eq(0..5000));
}

#[test]
fn a_slice_whose_item_function_panics_drops_only_what_was_made() {
    let (ledger, mut escaped) = (Ledger::default(), Vec::new());
    for _ in 0..20 {
        let create_item = |number| {
            collect();
            assert!(number < 2, "no more");
            escaped.push(create_list(3));
            (ledger.issue(number), GcMutex::new(escaped.last().cloned()))
        };
        assert!(recover(|| Gc::from_fn(9, create_item)).is_err());
    }
    collect();
    assert_eq!(ledger.outstanding(), 0);
    escaped.iter().for_each(|list| assert_is_list(list, 3));
}

#[test]
fn a_destructor_can_block_allocate_collect_and_resurrect_its_roots() {
    static RESURRECTED: sync::Mutex<Vec<Gc<Link>>> = sync::Mutex::new(Vec::new());
    #[derive(Trace)]
    struct Busy(#[trace(skip)] Gc<Link>);
    impl Drop for Busy {
        fn drop(&mut self) {
            sleep(us(10));
            create_list(100);
            collect();
            assert!(recover(|| panic!("recovered in a destructor")).is_err());
            RESURRECTED.lock().push(self.0.clone());
        }
    }
    (0..20).for_each(|_| _ = Gc::new(Busy(create_list(10))));
    (0..2).for_each(|_| collect());
    let lists = core::mem::take(&mut *RESURRECTED.lock());
    assert_eq!(lists.len(), 20);
    lists.iter().for_each(|list| assert_is_list(list, 10));
}

/// The derive cannot see the `Gc` behind the trait object, so it cannot refuse this type.
#[test]
fn a_destructor_never_sees_a_freed_object_through_a_trait_object() {
    static CHECKED_COUNT: AtomicUsize = AtomicUsize::new(0);
    trait Check: Trace + Send {
        fn check(&self);
    }
    impl Check for Gc<Link> {
        fn check(&self) {
            assert_is_list(self, 10);
        }
    }
    #[derive(Trace)]
    struct Checker(Box<dyn Check>);
    impl Drop for Checker {
        fn drop(&mut self) {
            self.0.check();
            CHECKED_COUNT.fetch_add(1, SeqCst);
        }
    }
    Gc::new(Checker(Box::new(create_list(10))));
    collect();
    assert_eq!(CHECKED_COUNT.load(SeqCst), 1);
}

#[test]
fn a_blocked_destructor_holds_up_no_collection() {
    static LOCK: sync::Mutex<usize> = sync::Mutex::new(0);
    struct Locker;
    impl Drop for Locker {
        fn drop(&mut self) {
            *LOCK.lock() += 1;
        }
    }
    // The dead mutexes keep references to objects that are freed and reused meanwhile.
    let create = || Gc::new((Locker, GcMutex::new(create_list(2))));
    let (guard, before) = (LOCK.lock(), gc::stats().collections);
    let mut survivors = Vec::from_iter((0..2000).map(|_| create()));
    while gc::stats().collections < before + 4 {
        survivors.pop();
        Gc::new([0_u8; 40_000]);
        create_list(2);
    }
    drop((survivors, guard));
    collect();
    assert_eq!(*LOCK.lock(), 2000);
}

#[test]
fn destructors_run_after_automatic_collections() {
    let ledger = Ledger::default();
    collect();
    let survivor: Gc<Tracked> = Gc::new(ledger.issue(0));
    (1..100).for_each(|number| _ = Gc::new(ledger.issue(number)));
    run_automatic_collections(1);
    assert_eq!((ledger.outstanding(), survivor.number), (1, 0));
}

#[test]
#[should_panic(expected = "in a destructor")]
fn a_panic_in_a_destructor_ends_the_program() {
    struct Panicker;
    impl Drop for Panicker {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    Gc::new(Panicker);
    collect();
}
