//! Each test gives an object a new reference where the marker has already looked, and then deletes
//! its only old one. `collect_around` scans the roots first, so only the barrier can save it.

use crate::common::{Address, Object, VALUE, collect, create_object};
use gokern::gc::{Gc, GcCell, GcMutex, debug};
use gokern::prelude::*;

type Edge = Option<Gc<Object>>;
type Holder = (GcCell<Edge>, GcMutex<Edge>);
type Move = fn(&Holder) -> Edge;

const MOVES: [Move; 6] = [
    |(cell, _)| cell.get().inspect(|_| cell.set(None)),
    |(cell, _)| cell.replace(None),
    |(cell, _)| cell.compare_exchange(cell.get(), None).unwrap(),
    |(_, mutex)| mutex.lock().take().as_ref().cloned(),
    |(_, mutex)| (*Gc::new(mutex.lock().take())).clone(),
    |(_, mutex)| {
        let new_cell = Gc::new(GcCell::new(None));
        new_cell.set(mutex.lock().take());
        new_cell.get()
    },
];

fn survives_move(move_object: Move) -> bool {
    let holder = Gc::new((GcCell::new(Some(create_object())), GcMutex::new(Some(create_object()))));
    // So that a new object takes a reserved slot, and does not help to mark.
    let prepare = || (Gc::new(None::<Gc<Object>>), Gc::new(GcCell::<Edge>::new(None)));
    let moved = debug::collect_around(|| {
        runtime::no_preempt(prepare);
        move_object(&holder).unwrap()
    });
    let survives = Address::of(&*moved).is_allocated();
    assert!(!survives || *moved == VALUE);
    survives
}

#[test]
fn the_barrier_saves_an_object_that_moves_behind_the_marker() {
    collect();
    assert_eq!(MOVES.map(survives_move), [true; MOVES.len()]);
}

#[test]
fn without_the_barrier_that_object_is_lost() {
    collect();
    // SAFETY: a lost object is not read, its `Gc` is dropped, and nothing else uses the collector.
    let outcomes = unsafe {
        debug::set_barrier(false);
        let outcomes = MOVES.map(survives_move);
        debug::set_barrier(true);
        outcomes
    };
    assert_eq!(outcomes, [false; MOVES.len()]);
}

#[test]
fn objects_are_allocated_black() {
    let addresses = debug::collect_around(|| {
        [Address::of(&*Gc::new(1_u8)), Address::of(&*Gc::from_fn(40_000, |_| 1_u8))]
    });
    assert_eq!(addresses.map(Address::is_allocated), [true; 2]);
}
