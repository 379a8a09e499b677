use crate::common::{assert_is_list, collect, create_list, iterate_list};
use crate::support::{in_parallel, ms, wait_until};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use gokern::collections::HashMap;
use gokern::gc::{self, Gc, GcCell, GcMutex, Trace, debug};
use gokern::prelude::*;

const MIB: usize = 1 << 20;

/// Drops a cycle of 4 KiB.
fn create_garbage() {
    let first = create_list(256);
    iterate_list(&first).last().unwrap().next.set(Some(first));
}

/// Starts from an empty heap and a small goal.
fn reset_heap() {
    collect();
    debug::set_poison(false);
}

#[test]
fn endless_garbage_on_one_p_stays_bounded_and_starves_nobody() {
    runtime::set_gomaxprocs(1);
    reset_heap();
    let (rounds, must_end) = ([const { AtomicUsize::new(0) }; 3], AtomicBool::new(false));
    scope(|s| {
        for rounds in &rounds {
            s.go(|| {
                while !must_end.load(SeqCst) {
                    create_garbage();
                    rounds.fetch_add(1, SeqCst);
                }
            });
        }
        while rounds.iter().any(|rounds| rounds.load(SeqCst) < 16 * MIB / 4096) {
            sleep(ms(1));
            assert!(runtime::memory().collected < 8 * MIB, "{:?}", runtime::memory());
        }
        must_end.store(true, SeqCst);
    });
}

#[test]
fn allocators_that_outrun_the_marker_assist() {
    reset_heap();
    let (live, before) = (create_list(4 * MIB / 16), gc::stats());
    let peaks = in_parallel(8, |_| {
        let round = |_| {
            (0..16).for_each(|_| _ = Gc::new([0_u8; 4096]));
            gc::stats().in_use
        };
        (0..60).map(round).max().unwrap()
    });
    assert!(peaks.iter().all(|&peak| peak < 10 * MIB), "{peaks:?}");
    assert!(gc::stats().assisted > before.assisted);
    assert_is_list(&live, 4 * MIB / 16);
}

#[test]
fn the_percentage_sets_how_often_collections_start() {
    let collections = |percent| {
        reset_heap();
        let (previous, before) = (gc::set_percent(percent), gc::stats().collections);
        (0..24 * MIB / 4096).for_each(|_| _ = black_box(Gc::new([0_u8; 4096])));
        assert_eq!(gc::set_percent(previous), percent);
        gc::stats().collections - before
    };
    let [eager, lazy, never] = [Some(50), Some(200), None].map(collections);
    assert!(eager >= 2 * lazy && lazy >= 2 && never == 0, "{eager} {lazy} {never}");
}

#[test]
fn memory_goes_back_when_the_heap_shrinks() {
    let all = Gc::from_fn(500, |_| GcCell::new(Some(Gc::new([0_u8; 60_000]))));
    assert!(runtime::memory().collected > 28 * MIB);
    all.iter().for_each(|each| each.set(None));
    debug::set_poison(false);
    runtime::gc();
    assert!(runtime::memory().collected < 16 * MIB, "{:?}", runtime::memory());
    // It comes back in one piece.
    black_box(Vec::<u8>::with_capacity(16 * MIB));
}

#[test]
fn nothing_of_the_collector_is_left_running() {
    (0..8 * MIB / 4096).for_each(|_| _ = Gc::new([0_u8; 4096]));
    wait_until(|| runtime::num_goroutine() == 2);
}

#[test]
fn a_heap_that_is_mostly_live_goes_on() {
    reset_heap();
    let chunk = || Gc::new([0_u8; 8192]);
    let live = Gc::from_fn(runtime::memory().free / 8192 * 3 / 4, |_| GcCell::new(Some(chunk())));
    let before = gc::stats().collections;
    (0..runtime::memory().total / 8192).for_each(|_| _ = black_box(chunk()));
    assert!(gc::stats().collections - before < 50);
    black_box(live);
}

#[test]
fn objects_get_the_memory_of_parked_stacks() {
    reset_heap();
    let (at_first, (tx, rx)) = (runtime::memory().free, chan::<()>(0));
    scope(|s| {
        while runtime::memory().stacks < at_first / 3 {
            (0..100).for_each(|_| _ = s.go(|| rx.recv()));
            yield_now();
        }
        let pages = (runtime::memory().free + runtime::memory().stacks / 4) / 4096;
        assert_eq!(Gc::from_fn(pages, |_| [0_u8; 4096]).len(), pages);
        tx.close();
    });
}

#[test]
fn ordinary_memory_that_dead_objects_own_stays_bounded() {
    let mut peak = 0;
    for _ in 0..2 * (runtime::memory().total >> 18) {
        Gc::new(Vec::<u8>::with_capacity(1 << 18));
        peak = peak.max(runtime::memory().heap);
    }
    assert!(peak < runtime::memory().total / 3, "{peak}");
}

#[test]
fn endless_cycles_through_maps_stay_bounded() {
    #[derive(Trace)]
    struct Environment(GcMutex<HashMap<String, Gc<Environment>>>);
    reset_heap();
    let (get_used_bytes, mut peak) = (|| runtime::memory().heap + runtime::memory().collected, 0);
    let before = get_used_bytes();
    for _ in 0..300_000 {
        let environment = Gc::new(Environment(GcMutex::default()));
        environment.0.lock().insert("self".into(), environment.clone());
        peak = peak.max(get_used_bytes());
    }
    assert!(peak < before + 16 * MIB, "{before} became {peak}");
}

/// Fills three quarters of free memory with objects that die after a collection has seen them.
/// Returns their size.
fn fill_with_dead_objects() -> usize {
    reset_heap();
    let count = runtime::memory().free / 4 * 3 / 8192;
    let objects = Gc::from_fn(count, |_| Gc::new([0_u8; 8192]));
    runtime::gc();
    drop(objects);
    count * 8192
}

#[test]
fn growth_of_the_ordinary_heap_starts_a_collection() {
    let (dead_bytes, before) = (fill_with_dead_objects(), gc::stats().collections);
    // This much fits without a collection.
    let blocks = Vec::from_iter((0..runtime::memory().free / 1024 / 2).map(|_| vec![0_u8; 1024]));
    assert!(gc::stats().collections > before && gc::stats().live < dead_bytes / 2);
    black_box(blocks);
}

#[test]
fn an_ordinary_allocation_collects_before_it_fails() {
    let previous_percent = gc::set_percent(None);
    let size = fill_with_dead_objects();
    assert!(black_box(&mut Vec::<u8>::new()).try_reserve(size).is_ok());
    let (size, mut growing) = (fill_with_dead_objects(), vec![1_u8; MIB]);
    assert!(black_box(&mut growing).try_reserve_exact(size).is_ok());
    drop(growing);
    let count = fill_with_dead_objects() / 1024;
    black_box(Vec::from_iter((0..count).map(|_| vec![0_u8; 1024])));
    gc::set_percent(previous_percent);
}

#[test]
fn memory_that_dead_objects_own_is_reclaimed_when_it_runs_out() {
    let (previous_percent, before) = (gc::set_percent(None), gc::stats().collections);
    crate::support::free_idle_stacks();
    (0..2 * runtime::memory().total / 4096)
        .for_each(|_| _ = Gc::new(Vec::<u8>::with_capacity(4096)));
    assert!(gc::stats().collections > before);
    gc::set_percent(previous_percent);
}

/// Leaves too little free memory for the collected heap to grow.
fn fill_memory_for_objects() -> Vec<Vec<u8>> {
    reset_heap();
    // A failed allocation takes the frames of the free spans.
    crate::support::free_idle_stacks();
    let is_enough = || runtime::memory().free < runtime::memory().total / 64;
    Vec::from_iter(core::iter::from_fn(|| {
        (!is_enough()).then(|| black_box(Vec::with_capacity(256 << 10)))
    }))
}

#[test]
fn every_free_slot_is_used_before_memory_runs_out() {
    let previous_percent = gc::set_percent(None);
    let mut objects = Vec::from_iter((0..16 << 10).map(|_| Gc::new([0_u8; 1024])));
    // Each span then ends in a taken slot.
    objects.retain(|object| object.as_ptr().addr() / 1024 % 8 == 7);
    let (blocks, before) = (fill_memory_for_objects(), gc::stats().collections);
    objects.extend((0..10 << 10).map(|_| Gc::new([0_u8; 1024])));
    assert_eq!(gc::stats().collections, before);
    drop(blocks);
    gc::set_percent(previous_percent);
}

#[test]
fn every_free_root_slot_is_used_before_memory_runs_out() {
    let (previous_percent, object) = (gc::set_percent(None), Gc::new(7));
    let mut roots = vec![object.clone(); 500_000];
    let mut index = 0;
    roots.retain(|_| (index += 1, index % 100 == 0).1);
    let blocks = fill_memory_for_objects();
    roots.resize(400_000, object);
    drop(blocks);
    gc::set_percent(previous_percent);
    assert!(roots.iter().all(|root| **root == 7));
}

#[test]
fn growth_of_a_stack_starts_a_collection() {
    #[inline(never)]
    fn recurse(depth: usize) -> u8 {
        let frame = black_box([1_u8; 1024]);
        if depth == 0 { 0 } else { recurse(depth - 1) | black_box(&frame)[0] }
    }
    runtime::set_gomaxprocs(1);
    let depth = fill_with_dead_objects() / 2 / 2048;
    let before = gc::stats().collections;
    assert_eq!(gokern::Builder::new().stack_limit(1 << 30).go(move || recurse(depth)).join(), 1);
    assert!(gc::stats().collections > before);
}

#[test]
#[should_panic(expected = "out of memory")]
fn live_data_that_exceeds_memory_is_reported_without_thrashing() {
    reset_heap();
    let (mut live, before) = (Vec::new(), gc::stats().collections);
    while gc::stats().collections - before < 60 {
        black_box(&mut live).push(Gc::new([0_u8; 8192]));
        black_box(Gc::new([0_u8; 8192]));
    }
}

#[test]
#[should_panic(expected = "for the collected heap")]
fn an_absurd_slice_is_refused_at_once() {
    Gc::from_fn(1 << 50, |_| 0_u8);
}
