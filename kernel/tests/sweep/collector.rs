//! A collection at every instruction of the operations on `Gc`, `GcCell` and `GcMutex`.

use crate::scribbler;
use crate::sweeper::sweep;
use gokern::gc::{self, Gc, GcCell, GcMutex, debug};
use gokern::prelude::*;

type Object = Gc<[u64; 2]>;
const VALUE: [u64; 2] = [0x1122_3344_5566_7788; 2];
type Holder = Gc<(GcCell<Option<Object>>, GcMutex<Option<Object>>)>;

/// An operation that moves the only reference to an object, in two parts. `store` puts the object
/// where the operation finds it. `take` is the operation, and returns what now holds the object.
struct Operation<T> {
    store: fn(&Holder, Object),
    take: fn(&Holder) -> T,
    read: fn(&T) -> Object,
}

fn store_in_cell(holder: &Holder, object: Object) {
    holder.0.set(Some(object));
}

/// The collection makes the mutex clean, so the object is reachable only through its edge list.
fn store_in_mutex(holder: &Holder, object: Object) {
    *holder.1.lock() = Some(object);
    runtime::gc();
}

impl<T: Send> Operation<T> {
    /// Sweeps it three times: with a whole collection at each instruction, with the beginning of
    /// marking there, and with a preemption there while marking is on.
    fn sweep(&self) {
        debug::set_poison(true);
        let holder = Holder::default();
        let prepare = || (self.store)(&holder, Gc::new(VALUE));
        let check = |result: Option<T>| {
            // Whatever was marked in error, or freed in error, shows after another collection.
            for _ in 0..2 {
                let object = (self.read)(result.as_ref().unwrap());
                assert!(debug::is_allocated(object.as_ptr().addr()) && *object == VALUE);
                drop(object);
                runtime::gc();
            }
            drop(result);
            runtime::gc();
            gc::wait_for_destructors();
        };
        let run = |trial: &mut crate::sweeper::Trial<'_>| {
            // A refill would help to mark, and would make the path much longer.
            runtime::no_preempt(|| {
                drop((Gc::new(None::<Object>), Gc::new(GcMutex::new(None::<Object>))))
            });
            let mut result = None;
            trial.expose(|| result = Some((self.take)(&holder)));
            result
        };

        sweep(runtime::gc, |trial| {
            prepare();
            let result = run(trial);
            trial.wait_for_intruder();
            check(result);
        });
        let (tx, rx) = chan(1);
        sweep(
            || debug::collect_around(|| rx.recv().unwrap()),
            |trial| {
                prepare();
                let result = run(trial);
                tx.send(()).unwrap();
                trial.wait_for_intruder();
                check(result);
            },
        );
        sweep(scribbler(), |trial| {
            prepare();
            check(debug::collect_around(|| run(trial)));
        });
    }
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn cell_get_and_set() {
    let take = |holder: &Holder| holder.0.get().inspect(|_| holder.0.set(None)).unwrap();
    Operation { store: store_in_cell, take, read: Object::clone }.sweep();
}

/// The intruder begins marking, and then takes the object that the victim is overwriting.
#[test]
#[ignore = "needs --icount --smp 1"]
fn cell_set_as_marking_begins() {
    let (holder, (tx, rx)) = (Holder::default(), chan(1));
    sweep(
        || {
            let taken = debug::collect_around(|| (holder.0.get(), rx.recv().unwrap()).0);
            assert!(taken.is_none_or(|object| debug::is_allocated(object.as_ptr().addr())));
        },
        |trial| {
            store_in_cell(&holder, Gc::new(VALUE));
            trial.expose(|| holder.0.set(None));
            tx.send(()).unwrap();
        },
    );
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn cell_replace() {
    let take = |holder: &Holder| holder.0.replace(None).unwrap();
    Operation { store: store_in_cell, take, read: Object::clone }.sweep();
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn mutex_lock_then_clone_and_drop() {
    let take = |holder: &Holder| black_box(holder.1.lock().take()).as_ref().unwrap().clone();
    Operation { store: store_in_mutex, take, read: Object::clone }.sweep();
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn new_object_with_an_edge() {
    let take = |holder: &Holder| Gc::new(holder.1.lock().take());
    Operation { store: store_in_mutex, take, read: |outer| (**outer).clone().unwrap() }.sweep();
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn new_object_with_a_mutex() {
    let take = |holder: &Holder| Gc::new(GcMutex::new(holder.0.replace(None)));
    Operation { store: store_in_cell, take, read: |outer| outer.lock().clone().unwrap() }.sweep();
}
