//! Timers by deadline: a four-way heap from which any timer can be removed at once.
//!
//! Invariants: no entry is due before its parent, and every timer has been told
//! its position.

use alloc::vec::Vec;

const ARITY: usize = 4;

/// The capacity below which the heap does not bother to shrink.
const SMALL: usize = 256;

/// A handle to a timer that remembers where the heap holds it.
pub trait Positioned: Copy {
    /// Records the position, or that the timer has left the heap.
    fn set_position(self, position: Option<usize>);
}

/// Timers, each with its deadline.
pub struct TimerHeap<T> {
    entries: Vec<(u64, T)>,
    /// Where [`Self::any`] last found a match.
    last_match: usize,
}

impl<T> Default for TimerHeap<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), last_match: 0 }
    }
}

impl<T: Positioned> TimerHeap<T> {
    /// The earliest deadline and its timer, which is at position 0.
    pub fn first(&self) -> Option<(u64, T)> {
        self.entries.first().copied()
    }

    /// Whether any timer matches. Asking again is quick while the same one does.
    pub fn any(&mut self, mut matches: impl FnMut(T) -> bool) -> bool {
        let (len, start) = (self.entries.len(), self.last_match.min(self.entries.len()));
        let found = (start..len).chain(0..start).find(|&at| matches(self.entries[at].1));
        found.inspect(|&at| self.last_match = at).is_some()
    }

    /// Clears the spare capacity, so that a scan of memory finds no stale timer there.
    pub fn clear_unused_slots(&mut self) {
        self.entries.spare_capacity_mut().fill_with(core::mem::MaybeUninit::zeroed);
    }

    /// Adds `timer`.
    #[inline]
    pub fn insert(&mut self, deadline: u64, timer: T) {
        let last = self.entries.len();
        self.entries.push((deadline, timer));
        // Most timers are due after those that were set before them.
        if last == 0 || self.entries[(last - 1) / ARITY].0 <= deadline {
            timer.set_position(Some(last));
        } else {
            self.settle(last);
        }
    }

    /// Removes the timer at `position`.
    pub fn remove(&mut self, position: usize) {
        self.entries.swap_remove(position).1.set_position(None);
        if position < self.entries.len() {
            self.settle(position);
        }
        if self.entries.capacity() > SMALL.max(4 * self.entries.len()) {
            self.entries.shrink_to(self.entries.capacity() / 2);
        }
    }

    /// Moves the entry at `hole` up or down to where it belongs.
    fn settle(&mut self, mut hole: usize) {
        let entry = self.entries[hole];
        while let Some(parent) = hole.checked_sub(1).map(|above| above / ARITY)
            && self.entries[parent].0 > entry.0
        {
            self.place(hole, self.entries[parent]);
            hole = parent;
        }
        while let Some((deadline, child)) = self.earliest_child(hole)
            && deadline < entry.0
        {
            self.place(hole, self.entries[child]);
            hole = child;
        }
        self.place(hole, entry);
    }

    /// Its deadline and position.
    fn earliest_child(&self, parent: usize) -> Option<(u64, usize)> {
        let first = parent * ARITY + 1;
        let earliest = |children: &[(u64, T)]| {
            children.iter().map(|child| child.0).zip(first..).min_by_key(|child| child.0)
        };
        // All parents but one have a full set, whose fixed length unrolls the search.
        let rest = self.entries.get(first..)?;
        rest.first_chunk::<ARITY>().map_or_else(|| earliest(rest), |children| earliest(children))
    }

    fn place(&mut self, position: usize, entry: (u64, T)) {
        self.entries[position] = entry;
        entry.1.set_position(Some(position));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;
    use std::collections::BTreeSet;

    impl Positioned for &Cell<Option<usize>> {
        fn set_position(self, position: Option<usize>) {
            self.set(position);
        }
    }

    #[test]
    fn the_earliest_is_first_whatever_is_removed() {
        let mut random = fastrand::Rng::with_seed(4);
        let timers: Vec<_> = (0..2000).map(|_| (random.u64(..5000), Cell::new(None))).collect();
        let (mut heap, mut model) = (TimerHeap::default(), BTreeSet::new());
        let toggles = (0..20_000).map(|_| (random.usize(..timers.len()), true));
        for (index, may_insert) in toggles.chain((0..timers.len()).map(|index| (index, false))) {
            let (deadline, position) = &timers[index];
            if let Some(position) = position.get() {
                heap.remove(position);
                assert!(model.remove(&(*deadline, index)));
            } else if may_insert {
                heap.insert(*deadline, position);
                assert!(model.insert((*deadline, index)));
            }
            assert_eq!(heap.first().map(|first| first.0), model.first().map(|first| first.0));
        }
        assert!(heap.entries.capacity() <= SMALL, "an empty heap gives its memory back");
    }
}
