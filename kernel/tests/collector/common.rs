//! What the collector's tests share.

use gokern::gc::{self, Gc, GcCell, Trace, debug};
use gokern::prelude::*;

/// The address of an object, which does not keep it alive.
#[derive(Clone, Copy)]
pub struct Address(pub usize);

impl Address {
    pub fn of<T: ?Sized>(value: &T) -> Self {
        Self(core::ptr::from_ref(value).expose_provenance())
    }

    pub fn is_allocated(self) -> bool {
        debug::is_allocated(self.0)
    }
}

/// Runs one collection and its destructors, and poisons what they free.
pub fn collect() {
    debug::set_poison(true);
    runtime::gc();
    gc::wait_for_destructors();
}

/// Allocates garbage until `count` collections have both begun and ended.
pub fn run_automatic_collections(count: u64) {
    let first = gc::stats().collections;
    while gc::stats().collections < first + count {
        Gc::new([0_u8; 4000]);
    }
    // The last of the collector's goroutines ends after the sweep and the destructors.
    crate::support::wait_until(|| runtime::num_goroutine() <= 2);
}

pub type Object = [u64; 8];
pub const VALUE: Object = [0x1122_3344_5566_7788; 8];

pub fn create_object() -> Gc<Object> {
    Gc::new(VALUE)
}

#[derive(Trace)]
pub struct Link {
    pub number: usize,
    pub next: GcCell<Option<Gc<Link>>>,
}

/// A list of the numbers below `len`.
pub fn create_list(len: usize) -> Gc<Link> {
    let prepend = |next, number| Some(Gc::new(Link { number, next: GcCell::new(next) }));
    (0..len).rev().fold(None, prepend).unwrap()
}

pub fn iterate_list(first: &Gc<Link>) -> impl Iterator<Item = Gc<Link>> + use<> {
    core::iter::successors(Some(first.clone()), |link| link.next.get())
}

#[track_caller]
pub fn assert_is_list(first: &Gc<Link>, len: usize) {
    assert!(iterate_list(first).map(|link| link.number).eq(0..len));
}
