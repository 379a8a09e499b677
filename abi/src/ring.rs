//! A ring with one writer, which never waits: it overwrites what has not been read.
//!
//! Slot 0 starts with the count of records written. The writer fills a slot, and then
//! counts it. A reader copies slots, reads the count again, and discards as lost
//! those that the writer may have reached meanwhile. Readers write nothing, so the
//! host can be one, through QEMU's view of the guest's memory.

use alloc::boxed::Box;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

/// One record.
pub type Slot = [u64; 4];

/// The memory of a ring.
pub struct Ring(Box<[[AtomicU64; 4]]>);

impl Ring {
    /// An empty ring with room for `capacity` records.
    pub fn new(capacity: usize) -> Self {
        Self((0..=capacity).map(|_| Default::default()).collect())
    }

    /// How many records it has room for.
    pub fn capacity(&self) -> usize {
        self.0.len() - 1
    }

    /// Where slot 0 is.
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// How many records have ever been written.
    pub fn written(&self) -> u64 {
        self.0[0][0].load(Acquire)
    }

    /// Appends `record`. Calls must not overlap, or records are garbled.
    pub fn push(&self, record: Slot) {
        let written = self.written();
        // Whoever sees any of this record also sees the count before it.
        fence(Release);
        let slot = &self.0[1 + written as usize % self.capacity()];
        slot.iter().zip(record).for_each(|(word, value)| word.store(value, Relaxed));
        self.0[0][0].store(written + 1, Release);
    }

    /// A reader of what is written from now on.
    pub fn follow(&self) -> Reader {
        Reader { next: self.written(), ..Reader::new(self.capacity()) }
    }

    /// The `fetch` of [`Reader::read`], for a reader that shares the ring's memory.
    pub fn fetch(&self, first: usize, copy: &mut [Slot]) -> Result<(), !> {
        for (to, from) in copy.iter_mut().zip(&self.0[first..]) {
            *to = from.each_ref().map(|word| word.load(Relaxed));
        }
        fence(Acquire);
        Ok(())
    }
}

/// A place in a ring.
pub struct Reader {
    next: u64,
    capacity: u64,
}

impl Reader {
    /// The start of a ring with this capacity.
    pub fn new(capacity: usize) -> Self {
        Self { next: 0, capacity: capacity as u64 }
    }

    /// Returns how many records were lost since the last call, and some that follow
    /// them. Both are zero only at the end. `fetch` copies slots from the given one on.
    pub fn read<'a, E>(
        &mut self,
        buffer: &'a mut [Slot],
        mut fetch: impl FnMut(usize, &mut [Slot]) -> Result<(), E>,
    ) -> Result<(u64, &'a [Slot]), E> {
        let oldest_whole = |written: u64| written.saturating_add(1).saturating_sub(self.capacity);
        let mut header = [Slot::default()];
        fetch(0, &mut header)?;
        let first = self.next.max(oldest_whole(header[0][0]));
        let unread = header[0][0].saturating_sub(first);
        let len = unread.min(self.capacity - first % self.capacity).min(buffer.len() as u64);
        let copy = &mut buffer[..len as usize];
        if !copy.is_empty() {
            fetch(1 + (first % self.capacity) as usize, copy)?;
            fetch(0, &mut header)?;
        }
        let overwritten = oldest_whole(header[0][0]).saturating_sub(first).min(len);
        let lost = first + overwritten - core::mem::replace(&mut self.next, first + len);
        Ok((lost, &copy[overwritten as usize..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_is_read_in_order_or_counted_as_lost() {
        let (ring, mut random) = (Ring::new(8), fastrand::Rng::with_seed(6));
        let (mut reader, mut expected, mut all_lost) = (ring.follow(), 0, 0);
        for round in 0..2000 {
            // The writer runs between any two slots that are copied.
            let mut fetch = |first: usize, copy: &mut [Slot]| {
                (first..).zip(copy.chunks_mut(1)).try_for_each(|(index, slot)| {
                    let burst = if round < 1990 && random.u8(..4) == 0 { 8 } else { 0 };
                    (0..random.u8(..=burst)).for_each(|_| ring.push([ring.written(); 4]));
                    ring.fetch(index, slot)
                })
            };
            let mut buffer = [Slot::default(); 5];
            let Ok((lost, records)) = reader.read(&mut buffer, &mut fetch);
            (expected, all_lost) = (expected + lost, all_lost + lost);
            for record in records {
                assert_eq!(*record, [expected; 4]);
                expected += 1;
            }
        }
        assert_eq!(expected, ring.written());
        assert!(0 < all_lost && all_lost < expected);
    }
}
