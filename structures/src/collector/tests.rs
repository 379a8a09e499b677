//! `loom` models of the collector's protocol, on the slots, states and buffers that ship.
//!
//! A mutex stands for preemption: a goroutine holds it wherever the kernel has preemption off or is
//! in an unsafe range, and the collector holds it for a pause. The marker runs outside it.

use super::{Color, ObjectState, RootSlot, WorkBuffer, WorkPool};
use core::num::NonZeroU32;
use loom::sync::atomic::AtomicU64;
use loom::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use loom::sync::{Arc, Mutex};
use loom::thread;

const BUFFER_CAPACITY: usize = 2;
type Buffer = WorkBuffer<u64, BUFFER_CAPACITY>;

const WHITE: Color = Color::INITIAL;
const END_OF_LIST: NonZeroU32 = NonZeroU32::MAX;

// A reference is one of these objects.
const PARENT: u64 = 1;
const CHILD: u64 = 2;
const GARBAGE: u64 = 3;

fn allocate_buffer() -> &'static mut Buffer {
    Box::leak(Box::new(Buffer::EMPTY))
}

/// Frees what [`allocate_buffer`] leaked, for the sanitizer's leak check.
fn free_buffers(pool: &mut WorkPool<u64, BUFFER_CAPACITY>) {
    while let Some(buffer) = pool.take_surplus(0) {
        // SAFETY: `allocate_buffer` leaked the box, and this is the only reference to it.
        drop(unsafe { Box::from_raw(buffer) });
    }
}

struct Heap {
    /// The color white, which is [`Color::NONE`] while marking is off.
    world: Mutex<Color>,
    slots: [RootSlot; 3],
    states: [ObjectState; 4],
    /// The one edge of `PARENT`, or zero.
    edge: AtomicU64,
    pool: Mutex<WorkPool<u64, BUFFER_CAPACITY>>,
    has_barrier: bool,
    step_count: AtomicU64,
}

impl Heap {
    /// Makes `loom` try both orders of two steps, without synchronizing them. It otherwise prunes
    /// the schedules in which a thread reads a word that it then writes before another's read.
    fn begin_step(&self) {
        self.step_count.fetch_add(1, Relaxed);
    }

    fn get_state(&self, object: u64) -> &ObjectState {
        &self.states[object as usize]
    }

    fn shade(&self, white: Color, object: u64) {
        if self.has_barrier && self.get_state(object).try_mark(white) {
            self.pool.lock().unwrap().push_item(object);
        }
    }

    /// `Gc::clone` and `GcCell::get`.
    fn create_root(&self, index: usize, load: impl FnOnce() -> u64) {
        self.begin_step();
        let _world = self.world.lock().unwrap();
        assert!(self.slots[index].is_free());
        self.slots[index].set_reference(load());
    }

    /// Dropping a `Gc`, or turning it into an edge.
    fn release_root(&self, index: usize) {
        self.begin_step();
        // The fast path can be preempted between its check and its store.
        let (object, white) = (self.slots[index].get_reference(), *self.world.lock().unwrap());
        let world = self.get_state(object).has_color(white).then(|| self.world.lock().unwrap());
        world.as_deref().inspect(|&&white| self.shade(white, object));
        self.begin_step();
        self.slots[index].set_reference(0);
    }

    /// `GcCell::set`.
    fn store_edge(&self, object: u64) {
        self.begin_step();
        let white = self.world.lock().unwrap();
        self.shade(*white, self.edge.swap(object, AcqRel));
    }

    /// Scans `slots`, and then whatever is pending.
    fn mark(&self, slots: &[RootSlot]) {
        let lock_pool = || self.pool.lock().unwrap();
        let (mut work, mut slots) = (lock_pool().borrow_work(), slots.iter());
        let load_edge = |object| if object == PARENT { self.edge.load(Acquire) } else { 0 };
        while let Some(object) =
            work.pop_if(|_| true).map(load_edge).or_else(|| Some(slots.next()?.get_root()))
        {
            self.begin_step();
            if self.get_state(object).try_mark(WHITE) {
                work.push(object, lock_pool);
            }
        }
        lock_pool().return_work(work);
    }

    fn collect(&self) {
        *self.world.lock().unwrap() = WHITE;
        self.mark(&self.slots);
        loop {
            let mut white = self.world.lock().unwrap();
            if self.pool.lock().unwrap().is_drained() {
                *white = Color::NONE;
                return;
            }
            drop(white);
            self.mark(&[]);
        }
    }
}

/// Requires that `CHILD` survives a collection beside `mutate`, under every schedule of up to
/// three preemptions. Slot 2 is a
/// root for `PARENT`. `CHILD` starts in its edge, or else in slot 1.
fn check_model(has_barrier: bool, child_is_edge: bool, mutate: fn(&Heap)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let heap = Arc::new(Heap {
            world: Mutex::new(Color::NONE),
            slots: Default::default(),
            states: Default::default(),
            edge: AtomicU64::new(if child_is_edge { CHILD } else { 0 }),
            pool: Mutex::new(WorkPool::new(allocate_buffer)),
            has_barrier,
            step_count: AtomicU64::new(0),
        });
        [PARENT, CHILD, GARBAGE]
            .into_iter()
            .for_each(|object| heap.get_state(object).set_color(WHITE));
        heap.slots[1].set_reference(if child_is_edge { 0 } else { CHILD });
        heap.slots[2].set_reference(PARENT);
        let mutator = thread::spawn({
            let heap = heap.clone();
            move || mutate(&heap)
        });
        heap.collect();
        mutator.join().unwrap();
        free_buffers(&mut heap.pool.lock().unwrap());
        let is_white =
            [PARENT, CHILD, GARBAGE].map(|object| heap.get_state(object).has_color(WHITE));
        assert_eq!(is_white, [false, false, true], "a live object was not marked");
    });
}

fn move_root_to_scanned_slot(heap: &Heap) {
    heap.create_root(0, || CHILD);
    heap.release_root(1);
}

fn move_edge_to_root(heap: &Heap) {
    heap.create_root(0, || heap.edge.load(Acquire));
    heap.store_edge(0);
}

#[test]
fn a_root_that_moves_behind_the_scan_is_marked() {
    check_model(true, false, move_root_to_scanned_slot);
}

#[test]
#[should_panic(expected = "a live object was not marked")]
fn that_needs_the_barrier_on_roots() {
    check_model(false, false, move_root_to_scanned_slot);
}

#[test]
fn an_edge_that_becomes_a_root_is_marked() {
    check_model(true, true, move_edge_to_root);
}

#[test]
#[should_panic(expected = "a live object was not marked")]
fn that_needs_the_barrier_on_edges() {
    check_model(false, true, move_edge_to_root);
}

#[test]
fn a_root_that_becomes_an_edge_and_a_root_again_is_marked() {
    check_model(true, false, |heap| {
        heap.store_edge(CHILD);
        heap.release_root(1);
        move_edge_to_root(heap);
    });
}

#[test]
fn two_markers_lose_no_object() {
    loom::model(|| {
        let state = Arc::new(ObjectState::default());
        state.set_color(WHITE);
        let other = thread::spawn({
            let state = state.clone();
            move || state.try_mark(WHITE)
        });
        assert!(state.try_mark(WHITE) | other.join().unwrap());
        assert!(state.has_color(WHITE.opposite()));
    });
}

/// Runs `observe` beside `change`, on a slot that a `Gc` for `CHILD` owns.
fn check_slot(prepare: fn(&RootSlot), change: fn(&RootSlot), observe: fn(&RootSlot)) {
    loom::model(move || {
        let slot = Arc::new(RootSlot::default());
        slot.set_reference(CHILD);
        prepare(&slot);
        let other = thread::spawn({
            let slot = slot.clone();
            move || change(&slot)
        });
        observe(&slot);
        other.join().unwrap();
    });
}

#[test]
fn a_released_slot_is_not_reused_while_it_is_linked() {
    let link_and_release = |slot: &RootSlot| {
        assert!(slot.try_link(END_OF_LIST));
        slot.set_reference(0);
    };
    check_slot(|_| {}, link_and_release, |slot| assert!(!slot.is_free()));
}

#[test]
fn a_slot_of_a_dead_mutex_never_looks_like_a_root_for_its_object() {
    check_slot(
        |slot| assert!(slot.try_link(END_OF_LIST) && !slot.try_link(END_OF_LIST)),
        |slot| assert_eq!(slot.unlink_dead(), END_OF_LIST.get()),
        |slot| assert_ne!(slot.get_root(), CHILD),
    );
}

#[test]
fn the_pool_returns_each_item_once() {
    let (mut random, mut pool) = (fastrand::Rng::with_seed(14), WorkPool::new(allocate_buffer));
    let mut pending = std::collections::BTreeSet::new();
    for round in 0.. {
        let (mut work, is_adding) = (pool.borrow_work(), round < 2000);
        assert!(!pool.is_drained());
        for item in (0..random.u64(..8)).map(|index| 8 * round + index) {
            match random.u8(..5) {
                0 if is_adding => (pool.push_item(item), pending.insert(item)).0,
                1 | 2 if is_adding => (work.push(item, || &mut pool), pending.insert(item)).0,
                3 => work.share_half(|| &mut pool),
                _ => assert!(work.pop_if(|_| true).is_none_or(|popped| pending.remove(&popped))),
            }
        }
        pool.return_work(work);
        assert_eq!(pool.is_drained(), pending.is_empty());
        if !is_adding && pending.is_empty() {
            break;
        }
    }
    free_buffers(&mut pool);
}
