//! A `Gc` outside any object keeps its object, wherever it is, and nothing else does.

use crate::common::{Address, Object, VALUE, assert_is_list, collect, create_list, create_object};
use crate::support::{hoard, in_parallel, wait_until};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use gokern::gc::{self, Gc, GcCell};
use gokern::prelude::*;

/// Requires that what `hold` makes of an object keeps it, until `release`.
#[track_caller]
fn assert_keeps<T>(hold: fn(Gc<Object>) -> T, release: fn(T) -> Object) {
    let object = create_object();
    let (address, holder) = (Address::of(&*object), hold(object));
    collect();
    assert!(address.is_allocated());
    assert_eq!(release(holder), VALUE);
    collect();
    assert!(!address.is_allocated());
}

#[test]
fn ordinary_values_keep_an_object() {
    assert_keeps(|object| object, |object| *object);
    assert_keeps(|object| vec![object], |objects| *objects[0]);
    assert_keeps(|object| Box::new(move || *object) as Box<dyn Fn() -> Object>, |call| call());
    assert_keeps(|object| Gc::clone(&Gc::new(object)).as_ref().clone(), |object| *object);
}

#[test]
fn a_channels_buffer_keeps_an_object() {
    let hold = |object| {
        let (tx, rx) = chan(1);
        tx.send(object).unwrap();
        rx
    };
    assert_keeps(hold, |rx| *rx.recv().unwrap());
}

#[test]
fn a_static_cell_keeps_an_object() {
    static HOLDER: GcCell<Option<Gc<Object>>> = GcCell::new(None);
    assert_keeps(|object| HOLDER.set(Some(object)), |()| *HOLDER.replace(None).unwrap());
    assert_keeps(
        |object| HOLDER.set(Some(object)),
        |()| (*HOLDER.get().unwrap(), HOLDER.set(None)).0,
    );
}

#[test]
fn a_goroutines_result_keeps_an_object() {
    let hold = |object| {
        let handle = go(move || object);
        wait_until(|| handle.is_finished());
        handle
    };
    assert_keeps(hold, |handle| *handle.join());
}

/// No optimization can hide a `Gc` better than this does.
#[test]
fn a_gc_whose_bytes_are_nowhere_in_memory_keeps_its_object() {
    // SAFETY: the same eight bytes come back, once.
    assert_keeps(
        |object| black_box(!unsafe { core::mem::transmute::<Gc<Object>, u64>(object) }),
        // SAFETY: as above.
        |inverted| *unsafe { core::mem::transmute::<u64, Gc<Object>>(!inverted) },
    );
}

#[test]
fn a_forgotten_gc_keeps_what_it_has_lent() {
    let outer = Gc::new(create_object());
    let lent: &'static Object = Box::leak(Box::new(outer));
    let forgotten = create_object();
    let address = Address::of(&*forgotten);
    core::mem::forget(forgotten);
    (0..2).for_each(|_| collect());
    assert!(*lent == VALUE && address.is_allocated());
}

#[test]
fn parked_stacks_keep_objects_and_stay_packed() {
    const COUNT: usize = 4000;
    let (_blocks, (tx, rx), parked_count) = (hoard(30), chan::<()>(0), AtomicUsize::new(0));
    scope(|s| {
        for number in 0..COUNT {
            let (rx, parked_count) = (&rx, &parked_count);
            s.go(move || {
                let object = Gc::new([number; 3]);
                let inside = black_box(&object[1]);
                let _ = (parked_count.fetch_add(1, SeqCst), rx.recv());
                assert_eq!(*inside, number);
            });
        }
        wait_until(|| parked_count.load(SeqCst) == COUNT);
        collect();
        assert!(runtime::memory().stacks < COUNT * 8192 / 2, "{:?}", runtime::memory());
        tx.close();
    });
}

#[test]
fn roots_that_other_goroutines_drop_are_reused() {
    let (list, (tx, rx)) = (create_list(10), chan::<Vec<_>>(1));
    collect();
    let (previous_percent, before) = (gc::set_percent(None), runtime::memory().collected);
    // A few roots of each batch stay, so that no span of the root table is ever empty.
    let kept = in_parallel(2, |index| {
        let trade = |_| match index {
            0 => tx.send(vec![list.clone(); 10_000]).map(|()| Vec::new()).unwrap(),
            _ => rx.recv().unwrap().into_iter().step_by(1000).collect(),
        };
        (0..200).flat_map(trade).collect::<Vec<_>>()
    });
    // Without reuse, two million roots would take 30 MiB.
    assert!(runtime::memory().collected < before + (2 << 20), "{:?}", runtime::memory());
    gc::set_percent(previous_percent);
    collect();
    kept.iter().flatten().for_each(|list| assert_is_list(list, 10));
}

#[test]
fn the_root_table_shrinks() {
    let roots = vec![create_object(); 2 << 20];
    collect();
    // The table takes 32 MiB, and the heap keeps a few for its next goal.
    let before = runtime::memory().collected;
    drop(black_box(roots));
    (0..2).for_each(|_| collect());
    assert!(runtime::memory().collected < before - (16 << 20), "{:?}", runtime::memory());
}
