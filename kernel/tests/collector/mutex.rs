use crate::common::{Object, VALUE, collect, create_object, run_automatic_collections};
use crate::support::{Ledger, Tracked, in_parallel};
use gokern::gc::{self, Gc, GcMutex, Trace, debug};
use gokern::prelude::*;

#[derive(Trace)]
struct Node {
    edges: GcMutex<Vec<Gc<Node>>>,
    tracked: Tracked,
}

fn create_node(ledger: &Ledger, number: usize) -> Gc<Node> {
    Gc::new(Node { edges: GcMutex::default(), tracked: ledger.issue(number) })
}

/// A cycle of `len` nodes.
fn create_ring(ledger: &Ledger, len: usize) -> Gc<Node> {
    let first = create_node(ledger, 0);
    let last = (1..len).fold(first.clone(), |previous, number| {
        let node = create_node(ledger, number);
        previous.edges.lock().push(node.clone());
        node
    });
    last.edges.lock().push(first.clone());
    first
}

#[test]
fn one_forced_collection_frees_a_long_cycle() {
    let ledger = Ledger::default();
    let ring = create_ring(&ledger, 10_000);
    collect();
    assert_eq!((ledger.outstanding(), ring.edges.lock()[0].tracked.number), (10_000, 1));
    drop(ring);
    collect();
    assert_eq!(ledger.outstanding(), 0);
}

#[test]
fn automatic_collections_free_a_new_cycle_in_one_and_a_busy_one_in_two() {
    let (new, busy) = (Ledger::default(), Ledger::default());
    let ring = create_ring(&busy, 100);
    collect();
    drop(ring.edges.lock());
    drop((ring, create_ring(&new, 100)));
    run_automatic_collections(1);
    assert_eq!((new.outstanding(), busy.outstanding()), (0, 100));
    run_automatic_collections(1);
    assert_eq!(busy.outstanding(), 0);
}

/// Some of the `Gc`s leave after the collector has taken the dirty mutexes, and before it marks.
/// Their slots are then still in the edge lists of mutexes that the program has dropped.
#[test]
fn a_gc_that_leaves_a_mutex_outlives_it() {
    let create_holder = |_| Gc::new(GcMutex::new(Some(create_object())));
    let mut holders = Vec::from_iter((0..3000).map(create_holder));
    collect();
    // With so many dirty mutexes, the update of edge lists is spread over several allocations.
    let (_dirty, first_cycle) =
        (Vec::from_iter((0..5000).map(create_holder)), gc::stats().collections);
    let mut objects = Vec::with_capacity(holders.len());
    while gc::stats().collections == first_cycle {
        objects.extend(holders.pop().and_then(|holder| holder.lock().take()));
        Gc::new([0_u8; 4000]);
    }
    run_automatic_collections(0);
    assert!(!holders.is_empty() && objects.iter().all(|object| **object == VALUE));
}

#[test]
fn a_collection_goes_on_while_a_guard_is_held() {
    let holder = Gc::new(GcMutex::new(vec![create_object()]));
    collect();
    let mut guard = holder.lock();
    let (borrowed, address) = (&*guard[0], core::ptr::from_ref(&*holder).addr());
    collect();
    assert_eq!(*borrowed, VALUE);
    guard.push(create_object());
    collect();
    assert!(debug::is_allocated(address) && guard.iter().all(|object| **object == VALUE));
}

#[test]
fn a_leaked_guard_keeps_the_contents() {
    let holder: &Gc<GcMutex<Gc<Object>>> =
        Box::leak(Box::new(Gc::new(GcMutex::new(create_object()))));
    collect();
    let object: &'static Object = Box::leak(Box::new(holder.lock()));
    let (ledger, forgotten) = (Ledger::default(), Gc::new(GcMutex::new(None)));
    let mut guard = forgotten.lock();
    *guard = Some(create_node(&ledger, 1));
    core::mem::forget(guard);
    assert!(forgotten.try_lock().is_none());
    drop(forgotten);
    (0..3).for_each(|_| collect());
    assert_eq!((*object, ledger.outstanding()), (VALUE, 1));
}

#[test]
fn a_mutex_outside_any_object_holds_roots() {
    static NAMES: GcMutex<Vec<Gc<str>>> = GcMutex::new(Vec::new());
    NAMES.lock().push("static".into());
    let mut local = GcMutex::new(vec![create_object()]);
    local.get_mut().push(create_object());
    collect();
    assert_eq!(format!("{NAMES:?}"), "GcMutex([\"static\"])");
    assert!(local.into_inner().iter().all(|object| **object == VALUE));
}

#[test]
fn goroutines_trade_the_contents_of_mutexes_during_collections() {
    const COUNT: usize = 8;
    let ledger = Ledger::default();
    let nodes = Gc::from_fn(COUNT, |number| create_node(&ledger, number));
    nodes[0].edges.lock().extend((0..2000).map(|number| create_node(&ledger, number)));
    let last_cycle = gc::stats().collections + 20;
    debug::set_poison(true);
    in_parallel(4, |seed| {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        while gc::stats().collections < last_cycle {
            if seed == 0 {
                runtime::gc();
            }
            let mut source = nodes[random.usize(..COUNT)].edges.lock();
            let index = random.usize(..=source.len());
            let moved = source.split_off(index);
            drop(source);
            assert!(moved.iter().all(|node| node.tracked.number < 2000));
            nodes[random.usize(..COUNT)].edges.lock().extend(moved);
            yield_now();
        }
    });
    collect();
    assert_eq!(ledger.outstanding(), COUNT + 2000);
    drop(nodes);
    collect();
    assert_eq!(ledger.outstanding(), 0);
}

#[test]
#[should_panic(expected = "blocking inside no_preempt or stop_the_world: GcMutex::lock")]
fn locking_is_refused_where_blocking_is() {
    runtime::no_preempt(|| drop(GcMutex::new(0).lock()));
}
