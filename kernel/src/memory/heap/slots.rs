//! The addresses of mapped extents: 1 TiB, in which byte 5 of every address is `0xf4`.
//!
//! Each of 12 classes has 64 GiB, divided into equal slots: 16 KiB, 64 KiB, and so on by
//! factors of 4 up to 64 GiB. An extent starts at the start of its slot, which is aligned
//! to its size. Equal slots cannot fragment, and an extent fills at least a quarter of
//! its slot unless its alignment asks for more. So a class is full only once it holds
//! 16 GiB, and then the next larger class is used.
//!
//! Each class has a table with an entry for each slot. The table grows a page at a time
//! with the class's peak slot count, and never shrinks.

use super::extent::{Extent, Kind};
use super::usage::with_frames;
use crate::arch::paging::{self, PAGE_SIZE, Use};
use crate::cpu::SpinLock;
use crate::memory::OutOfMemory;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const REGION_START: usize = 0xffff_f400_0000_0000;
const CLASS_COUNT: usize = 12;
const CLASS_SHIFT: usize = 36;
const MIN_SLOT_SHIFT: usize = 14;

const TABLES_START: usize = REGION_START + (CLASS_COUNT << CLASS_SHIFT);
pub const REGION: core::ops::Range<usize> = REGION_START..TABLES_START;
const MAX_TABLE_SIZE: usize = size_of::<AtomicUsize>() << (CLASS_SHIFT - MIN_SLOT_SHIFT);

// An entry is one of these tags plus a multiple of `PAGE_SIZE`.
/// No extent. If the slot is free, the value links the free list.
const UNPUBLISHED: usize = 0;
/// The value is the extent's size.
const SPAN: usize = 1;
/// The value is the extent's size.
const LARGE: usize = 2;
/// The value is the address to which the block has moved.
const FORWARDED: usize = 3;

/// For each class, how many slots have ever been used, and so have an entry.
static USED_COUNTS: [AtomicUsize; CLASS_COUNT] = [const { AtomicUsize::new(0) }; _];
/// For each class, one more than the index of the first free slot, or 0. The lock also
/// serialises writes to the class's used count.
static FREE_LISTS: [SpinLock<usize>; CLASS_COUNT] = [const { SpinLock::new(0) }; _];

#[derive(Clone, Copy)]
pub struct Slot {
    class: usize,
    index: usize,
}

/// The smallest class whose slots hold `page_count` pages. It may not exist.
pub fn get_class(page_count: usize) -> usize {
    let shift = (page_count.next_power_of_two().ilog2() + PAGE_SIZE.ilog2()) as usize;
    shift.saturating_sub(MIN_SLOT_SHIFT).div_ceil(2)
}

#[inline]
fn get_slot_shift(class: usize) -> usize {
    MIN_SLOT_SHIFT + 2 * class
}

impl Slot {
    /// The slot that holds `address`, which may be any number, if it has ever been used.
    #[inline]
    pub fn containing(address: usize) -> Option<Self> {
        let class = address.wrapping_sub(REGION_START) >> CLASS_SHIFT;
        let used_count = USED_COUNTS.get(class)?.load(Acquire);
        let index = (address % (1 << CLASS_SHIFT)) >> get_slot_shift(class);
        (index < used_count).then_some(Self { class, index })
    }

    /// Takes a slot of at least `page_count` pages, in which nothing is mapped.
    pub fn allocate(page_count: usize) -> Result<Self, OutOfMemory> {
        (get_class(page_count)..CLASS_COUNT).find_map(Self::allocate_in_class).ok_or(OutOfMemory)
    }

    fn allocate_in_class(class: usize) -> Option<Self> {
        let mut free_list = FREE_LISTS[class].lock();
        if let Some(index) = free_list.checked_sub(1) {
            let slot = Self { class, index };
            *free_list = slot.load_entry().1 / PAGE_SIZE;
            return Some(slot);
        }
        let slot = Self { class, index: USED_COUNTS[class].load(Relaxed) };
        if slot.index == 1 << (CLASS_SHIFT - get_slot_shift(class)) {
            return None;
        }
        if slot.get_entry_address().is_multiple_of(PAGE_SIZE) {
            // SAFETY: no earlier slot has its entry in this page.
            unsafe { map_table_page(slot.get_entry_address()) }.ok()?;
        }
        slot.withdraw();
        USED_COUNTS[class].store(slot.index + 1, Release);
        Some(slot)
    }

    /// # Safety
    /// The caller allocated the slot, and no page table or TLB maps any of it.
    pub unsafe fn free(self) {
        let mut free_list = FREE_LISTS[self.class].lock();
        self.store_entry(UNPUBLISHED, *free_list * PAGE_SIZE);
        *free_list = self.index + 1;
    }

    /// The address of page `page_index` of the slot.
    #[inline]
    pub fn get_address(self, page_index: usize) -> usize {
        let offset = (self.class << CLASS_SHIFT) + (self.index << get_slot_shift(self.class));
        REGION_START + offset + page_index * PAGE_SIZE
    }

    /// Whether the slot has at least `page_count` pages.
    pub fn can_hold(self, page_count: usize) -> bool {
        get_class(page_count) <= self.class
    }

    /// Has look-ups find an extent in the first `page_count` pages, which are mapped.
    pub fn publish(self, kind: Kind, page_count: usize) {
        let tag = match kind {
            Kind::Span => SPAN,
            Kind::Large => LARGE,
        };
        self.store_entry(tag, page_count * PAGE_SIZE);
    }

    /// Has look-ups find nothing.
    pub fn withdraw(self) {
        self.store_entry(UNPUBLISHED, 0);
    }

    /// Has look-ups find the large block in `target`.
    pub fn forward_to(self, target: Self) {
        self.store_entry(FORWARDED, target.get_address(0));
    }

    /// The published extent, if it is longer than `offset` bytes.
    #[inline]
    fn get_extent(self, offset: usize) -> Option<Extent> {
        let start = self.get_address(0);
        match self.load_entry() {
            (SPAN, size) if offset < size => Some(Extent::Span { start }),
            (LARGE, size) if offset < size => Some(Extent::Large(start..start + size)),
            _ => None,
        }
    }

    #[inline]
    fn load_entry(self) -> (usize, usize) {
        let entry = self.get_entry().load(Acquire);
        (entry % PAGE_SIZE, entry & !(PAGE_SIZE - 1))
    }

    fn store_entry(self, tag: usize, value: usize) {
        self.get_entry().store(tag | value, Release);
    }

    #[inline]
    fn get_entry(self) -> &'static AtomicUsize {
        // SAFETY: `allocate_in_class` maps the entry before it writes it or counts the
        // slot as used, every other `Slot` is below the used count, and tables stay mapped.
        unsafe { &*core::ptr::with_exposed_provenance(self.get_entry_address()) }
    }

    #[inline]
    fn get_entry_address(self) -> usize {
        TABLES_START + self.class * MAX_TABLE_SIZE + self.index * size_of::<AtomicUsize>()
    }
}

/// These frames are never freed, so they come from the bottom of memory, away from stacks.
///
/// # Safety
/// `address` starts a page of a slot table that is not mapped.
unsafe fn map_table_page(address: usize) -> Result<(), OutOfMemory> {
    with_frames(|frames| {
        let frame = frames.take(1)?;
        let take_table = |_| Some(frames.take(1).ok()? * PAGE_SIZE);
        // SAFETY: the caller's promise. The frames are newly taken under the lock, and if
        // mapping fails nothing refers to `frame`.
        unsafe {
            let mapped = paging::map(address, frame * PAGE_SIZE, Use::Data, take_table);
            mapped.ok_or(OutOfMemory).inspect_err(|_| frames.release(frame..frame + 1))
        }
    })
}

/// The mapped extent that holds `address`, which may be any number. For an address that a
/// block is moving from, it is the block at its new address.
#[inline]
pub fn find_extent(address: usize) -> Option<Extent> {
    let slot = Slot::containing(address)?;
    let offset = address - slot.get_address(0);
    match slot.load_entry() {
        (FORWARDED, target) => Slot::containing(target)?.get_extent(offset),
        _ => slot.get_extent(offset),
    }
}

/// Visits every mapped extent, lowest first. The world is stopped.
pub fn for_each_extent(mut visit: impl FnMut(Extent)) {
    for (class, used_count) in USED_COUNTS.iter().enumerate() {
        let slots = (0..used_count.load(Acquire)).map(|index| Slot { class, index });
        slots.filter_map(|slot| slot.get_extent(0)).for_each(&mut visit);
    }
}
