//! A P's runnable goroutines: a ring that others steal from, and `runnext`.
//!
//! Invariants: `head <= tail <= head + CAPACITY`, counting with wrap-around. Only
//! the owner writes `tail` and the slots. Whoever moves `head` past a slot, or
//! empties `next`, has claimed that item, and nobody else has.

use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::{AtomicPtr, AtomicU32};
use core::marker::PhantomData;
use core::ptr::{self, NonNull};

/// The ring's size; small under test, so that models reach overflow.
pub const CAPACITY: u32 = if cfg!(test) { 4 } else { 256 };

/// The queue as every core sees it.
pub struct RunQueue<T> {
    head: AtomicU32,
    tail: AtomicU32,
    next: AtomicPtr<T>,
    slots: [AtomicPtr<T>; CAPACITY as usize],
}

/// The queue as its own P sees it.
pub struct Owner<'a, T> {
    queue: &'a RunQueue<T>,
    stays_on_this_core: PhantomData<*const ()>,
}

impl<T> Default for RunQueue<T> {
    fn default() -> Self {
        Self {
            head: AtomicU32::new(0),
            tail: AtomicU32::new(0),
            next: AtomicPtr::new(ptr::null_mut()),
            slots: core::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
        }
    }
}

impl<T> RunQueue<T> {
    /// The owner's view.
    ///
    /// # Safety
    /// Calls to this queue's `Owner`s never overlap.
    pub unsafe fn owner(&self) -> Owner<'_, T> {
        Owner { queue: self, stays_on_this_core: PhantomData }
    }

    /// How many items the ring held a moment ago.
    pub fn ring_len(&self) -> u32 {
        let head = self.head.load(Acquire);
        self.tail.load(Acquire).wrapping_sub(head).min(CAPACITY)
    }

    /// Whether `runnext` was occupied a moment ago.
    pub fn has_next(&self) -> bool {
        !self.next.load(Relaxed).is_null()
    }

    /// Whether anything waited a moment ago.
    pub fn has_work(&self) -> bool {
        self.has_next() || self.ring_len() != 0
    }

    /// The items, without claiming them. They are exact only while nobody changes the queue.
    pub fn peek(&self) -> impl Iterator<Item = NonNull<T>> {
        let head = self.head.load(Acquire);
        let ring = (0..self.ring_len()).map(move |index| self.slot(head.wrapping_add(index)));
        ring.chain([&self.next]).filter_map(|slot| NonNull::new(slot.load(Acquire)))
    }

    /// Empties `runnext`.
    pub fn take_next(&self) -> Option<NonNull<T>> {
        if !self.has_next() {
            return None;
        }
        NonNull::new(self.next.swap(ptr::null_mut(), Acquire))
    }

    /// Clears the slots that hold no item, so that a scan of memory finds no stale
    /// pointer there. Nobody else may be using the queue.
    pub fn clear_unused_slots(&self) {
        let head = self.head.load(Acquire);
        for unused in self.ring_len()..CAPACITY {
            self.slot(head.wrapping_add(unused)).store(ptr::null_mut(), Relaxed);
        }
    }

    fn slot(&self, index: u32) -> &AtomicPtr<T> {
        &self.slots[(index % CAPACITY) as usize]
    }

    /// For the owner, once it has claimed that half.
    #[cold]
    fn spill_half(
        &self,
        head: u32,
        item: NonNull<T>,
        spill: impl FnOnce(&mut dyn Iterator<Item = NonNull<T>>),
    ) {
        let slot = |offset| NonNull::new(self.slot(head.wrapping_add(offset)).load(Relaxed));
        spill(&mut (0..CAPACITY / 2).filter_map(slot).chain([item]));
    }

    /// Release: the claimer's reads of the slots precede the owner's reuse of them.
    fn claim(&self, head: u32, count: u32) -> bool {
        self.head.compare_exchange(head, head.wrapping_add(count), AcqRel, Acquire).is_ok()
    }
}

impl<T> Owner<'_, T> {
    /// Appends `item`. A full ring gives its older half and `item` to `spill`.
    #[inline]
    pub fn push(&self, item: NonNull<T>, spill: impl FnOnce(&mut dyn Iterator<Item = NonNull<T>>)) {
        let queue = self.queue;
        let (head, tail) = (queue.head.load(Acquire), queue.tail.load(Relaxed));
        // A failed claim means that a thief has made room.
        if tail.wrapping_sub(head) == CAPACITY && queue.claim(head, CAPACITY / 2) {
            return queue.spill_half(head, item, spill);
        }
        queue.slot(tail).store(item.as_ptr(), Relaxed);
        queue.tail.store(tail.wrapping_add(1), Release);
    }

    /// Puts `item` in `runnext`, and returns what it displaced.
    #[inline]
    pub fn replace_next(&self, item: NonNull<T>) -> Option<NonNull<T>> {
        if self.queue.has_next() {
            return NonNull::new(self.queue.next.swap(item.as_ptr(), AcqRel));
        }
        // Only the owner fills `next`, so it is still empty: no locked instruction.
        self.queue.next.store(item.as_ptr(), Release);
        None
    }

    /// Takes the oldest item of the ring.
    #[inline]
    pub fn pop(&self) -> Option<NonNull<T>> {
        let queue = self.queue;
        loop {
            let head = queue.head.load(Acquire);
            if head == queue.tail.load(Relaxed) {
                return None;
            }
            if queue.claim(head, 1) {
                return NonNull::new(queue.slot(head).load(Relaxed));
            }
        }
    }

    /// Moves the older half of `victim`'s ring, rounded up, into this empty one.
    /// Returns how many items that was.
    pub fn steal_half(&self, victim: &RunQueue<T>) -> u32 {
        assert_eq!(self.queue.ring_len(), 0, "only a P with no work steals");
        let tail = self.queue.tail.load(Relaxed);
        loop {
            let head = victim.head.load(Acquire);
            let count = victim.tail.load(Acquire).wrapping_sub(head).div_ceil(2);
            if count == 0 {
                return 0;
            }
            if count > CAPACITY / 2 {
                continue; // `head` went stale between the two loads.
            }
            // Copy first: once claimed, the victim may overwrite the slots.
            for offset in 0..count {
                let item = victim.slot(head.wrapping_add(offset)).load(Relaxed);
                self.queue.slot(tail.wrapping_add(offset)).store(item, Relaxed);
            }
            if victim.claim(head, count) {
                self.queue.tail.store(tail.wrapping_add(count), Release);
                return count;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::thread;

    /// Written before it is queued and read by its claimer, so loom checks that
    /// the queue orders the two.
    type Item = UnsafeCell<u32>;

    fn item(value: u32) -> NonNull<Item> {
        NonNull::from(Box::leak(Box::new(UnsafeCell::new(value))))
    }

    fn consume(item: NonNull<Item>) -> u32 {
        // SAFETY: items are leaked, and loom checks the access for races.
        unsafe { item.as_ref().with_mut(|value| *value) }
    }

    fn own(queue: &RunQueue<Item>) -> Owner<'_, Item> {
        // SAFETY: each test owns a queue from one thread only.
        unsafe { queue.owner() }
    }

    fn drain(queue: &RunQueue<Item>) -> Vec<u32> {
        std::iter::from_fn(|| queue.take_next().or_else(|| own(queue).pop())).map(consume).collect()
    }

    fn steal(victim: &RunQueue<Item>) -> Vec<u32> {
        let queue = RunQueue::default();
        own(&queue).steal_half(victim);
        drain(&queue)
    }

    /// Does something to a queue, and returns the values that it took.
    type Party = fn(&RunQueue<Item>) -> Vec<u32>;

    /// Checks that `owner` and the thieves between them see `0..count` once each.
    fn race(count: u32, thieves: &'static [Party], owner: Party) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let queue = Arc::new(RunQueue::default());
            let spawn = |&thief: &Party| {
                let queue = queue.clone();
                thread::spawn(move || thief(&queue))
            };
            let threads: Vec<_> = thieves.iter().map(spawn).collect();
            let mut seen = owner(&queue);
            seen.extend(threads.into_iter().flat_map(|thief| thief.join().unwrap()));
            seen.extend(drain(&queue));
            seen.sort_unstable();
            assert_eq!(seen, Vec::from_iter(0..count));
        });
    }

    fn push_all(queue: &RunQueue<Item>, values: std::ops::Range<u32>) -> Vec<u32> {
        let mut spilled = Vec::new();
        for value in values {
            own(queue).push(item(value), |batch| spilled.extend(batch.map(consume)));
        }
        spilled
    }

    #[test]
    fn overflow_spills_the_older_half_and_thieves_take_half() {
        loom::model(|| {
            let queue = RunQueue::default();
            assert_eq!(push_all(&queue, 0..6), [0, 1, 4]);
            assert_eq!(steal(&queue), [2, 3]);
            assert_eq!(drain(&queue), [5]);
        });
    }

    #[test]
    fn a_thief_races_overflow_and_slot_reuse() {
        race(7, &[steal], |queue| push_all(queue, 0..7));
    }

    #[test]
    fn two_thieves_race_the_owners_pop() {
        race(2, &[steal, steal], |queue| {
            push_all(queue, 0..2);
            own(queue).pop().map(consume).into_iter().collect()
        });
    }

    #[test]
    fn a_thief_races_the_owner_for_runnext() {
        race(3, &[|queue| queue.take_next().map(consume).into_iter().collect()], |queue| {
            let displaced = (0..3).filter_map(|value| own(queue).replace_next(item(value)));
            displaced.map(consume).collect::<Vec<_>>().into_iter().chain(drain(queue)).collect()
        });
    }
}
