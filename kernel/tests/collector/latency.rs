use crate::support::{ms, us};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use gokern::Builder;
use gokern::collections::HashMap;
use gokern::gc::{Gc, GcCell, GcMutex, Trace};
use gokern::prelude::*;

const ENTRY_COUNT: usize = 100_000;

fn create_large_map() -> HashMap<usize, Gc<usize>> {
    (0..ENTRY_COUNT).map(|key| (key, Gc::new(key))).collect()
}

/// The most by which `step` ends after its time, in an urgent 100 µs loop beside collections.
fn measure_worst_lateness(step: impl Fn() + Sync) -> Duration {
    let must_end = AtomicBool::new(false);
    scope(|s| {
        let control_loop = Builder::new().urgent().go_scoped(s, || {
            let mut worst = Duration::ZERO;
            while !must_end.load(SeqCst) {
                let deadline = Instant::now() + us(100);
                time::sleep_until(deadline);
                step();
                worst = worst.max(deadline.elapsed());
            }
            worst
        });
        (0..2).for_each(|_| runtime::gc());
        must_end.store(true, SeqCst);
        control_loop.join()
    })
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn the_first_lock_after_a_collection_does_not_visit_the_contents() {
    let map = Gc::new(GcMutex::new(create_large_map()));
    runtime::gc();
    let start = Instant::now();
    assert_eq!(map.lock().len(), ENTRY_COUNT);
    assert!(start.elapsed() < us(2), "{:?}", start.elapsed());
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_lock_does_not_wait_for_the_collector_to_visit_the_contents() {
    let map = Gc::new(GcMutex::new(create_large_map()));
    let worst = measure_worst_lateness(|| assert_eq!(map.lock().len(), ENTRY_COUNT));
    assert!(worst < us(20), "{worst:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_collection_does_not_delay_an_urgent_goroutine() {
    #[derive(Trace)]
    struct Link(GcCell<Option<Gc<Link>>>, String);
    let prepend = |next, _| Some(Gc::new(Link(GcCell::new(next), String::new())));
    let live = (
        Gc::new(create_large_map()),
        Gc::new(GcMutex::new(create_large_map())),
        Gc::from_fn(ENTRY_COUNT, Gc::new),
        Vec::from_iter((0..ENTRY_COUNT).map(Gc::new)),
        (0..ENTRY_COUNT).fold(None, prepend),
    );
    drop(black_box((0..ENTRY_COUNT).fold(None, prepend)));
    sleep(ms(1));
    let worst = measure_worst_lateness(|| {});
    assert!(worst < us(20), "{worst:?}");
    black_box(live);
}
