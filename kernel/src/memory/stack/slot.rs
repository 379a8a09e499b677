//! The ranges of addresses that stacks live in: 32 TiB each of 4 MiB, 64 MiB and
//! 2 GiB slots. An address alone gives its slot, and so its stack's header.

use crate::arch::paging::{LeafSlot, PAGE_SIZE};
use crate::cpu::SpinLock;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

const REGION_SHIFT: u32 = 45;
const SLOT_SHIFTS: [u32; 3] = [22, 26, 31];

/// What a slot keeps for the stagger, the slack and an unmapped gap.
const RESERVED: usize = 1 << 20;

/// The largest limit that fits the smallest slot.
pub const STANDARD_LIMIT: usize = (1 << SLOT_SHIFTS[0]) - RESERVED;

/// For each size, how many slots have ever been used.
static USED: [AtomicU32; 3] = [const { AtomicU32::new(0) }; 3];

/// For each size, one more than the number of a free slot, or zero. That slot's
/// page-directory entry notes the next in the same way.
static FREE: [SpinLock<u32>; 3] = [const { SpinLock::new(0) }; 3];

/// Marks the note of a slot whose stack is packed. The rest is the offset of the copy's
/// header from [`UPPER_HALF`].
const PACKED: u64 = 1 << 61;
/// No heap address is below this.
const UPPER_HALF: usize = usize::MAX << 47;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Slot {
    size: u8,
    number: u32,
}

impl Slot {
    pub fn containing(address: usize) -> Option<Self> {
        let size = (address >> REGION_SHIFT).checked_sub(1)?;
        let number = (address % (1 << REGION_SHIFT)) >> SLOT_SHIFTS.get(size)?;
        Some(Self { size: size as u8, number: number as u32 })
    }

    #[inline]
    pub fn is_standard(address: usize) -> bool {
        address >> REGION_SHIFT == 1
    }

    /// How many slots have ever been used.
    pub fn count_used() -> usize {
        USED.iter().map(|used| used.load(Relaxed) as usize).sum()
    }

    /// One of those, for an `index` below their count.
    pub fn nth_used(mut index: usize) -> Self {
        let holds_it = |used: &AtomicU32| {
            index.checked_sub(used.load(Relaxed) as usize).map(|rest| index = rest).is_none()
        };
        let size = USED.iter().position(holds_it).expect("counts never fall");
        Self { size: size as u8, number: index as u32 }
    }

    /// Takes a free slot that can hold `limit`.
    pub fn take(limit: usize) -> Self {
        let size = SLOT_SHIFTS.partition_point(|shift| (1 << shift) < limit + RESERVED);
        let mut free = FREE[size].lock();
        if let Some(number) = free.checked_sub(1) {
            let slot = Self { size: size as u8, number };
            // SAFETY: the slot is free, and its list is locked.
            *free = unsafe { slot.top_leaf() }.and_then(|leaf| leaf.note()).expect("it has a note")
                as u32;
            return slot;
        }
        let (number, count) =
            (USED[size].fetch_add(1, Relaxed), 1 << (REGION_SHIFT - SLOT_SHIFTS[size]));
        assert!(number < count, "more than {count} goroutines with a stack limit of {limit} bytes");
        Self { size: size as u8, number }
    }

    /// Frees the slot.
    ///
    /// # Safety
    /// The caller took it, and has removed its page tables.
    pub unsafe fn give_back(self) {
        let mut free = FREE[usize::from(self.size)].lock();
        // SAFETY: the caller's promise.
        unsafe { self.top_leaf() }.expect("it has been used").set_note((*free).into());
        *free = self.number + 1;
    }

    /// Where the stack's header goes. Slots are far-apart powers of two, so
    /// without a stagger all tops would share one TLB set and one cache set.
    pub fn header(self) -> NonNull<super::Stack> {
        let (size, number) = (usize::from(self.size), self.number as usize);
        let end = ((size + 1) << REGION_SHIFT) + ((number + 1) << SLOT_SHIFTS[size]);
        let stagger = number % 128 * PAGE_SIZE + number % 17 * 64;
        let header =
            core::ptr::with_exposed_provenance_mut(end - stagger - size_of::<super::Stack>());
        NonNull::new(header).expect("slots start at 32 TiB")
    }

    /// The header in the copy of a packed stack. The caller holds the layout lock.
    pub fn packed(self) -> Option<NonNull<super::Stack>> {
        // SAFETY: it is only read.
        let note = unsafe { self.top_leaf() }?.note().filter(|note| note & PACKED != 0)?;
        NonNull::new(core::ptr::with_exposed_provenance_mut(UPPER_HALF + (note & !PACKED) as usize))
    }

    /// # Safety
    /// The caller has removed the slot's page tables, and `header` is on the heap.
    pub unsafe fn set_packed(self, header: NonNull<super::Stack>) {
        // SAFETY: the caller's promise.
        let leaf = unsafe { self.top_leaf() }.expect("it has been used");
        leaf.set_note(PACKED | (header.expose_provenance().get() - UPPER_HALF) as u64);
    }

    /// # Safety
    /// As for [`LeafSlot::at`].
    pub unsafe fn top_leaf(self) -> Option<LeafSlot> {
        // SAFETY: the caller's promise.
        unsafe { LeafSlot::at(self.header().addr().get()) }
    }
}
