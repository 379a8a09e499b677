//! The one address space, which all cores share.
//!
//! Only pages and leaf tables are ever removed, so the upper levels need no TLB flush.
//! Writers hold the frame allocator's lock. Readers need none.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use x86_64::registers::control::{Cr3, Cr3Flags};
use x86_64::registers::model_specific::Msr;
use x86_64::structures::paging::{PageTableFlags as Flags, PhysFrame};
use x86_64::{PhysAddr, VirtAddr};

pub const PAGE_SIZE: usize = 4096;

/// The addresses that one leaf table maps.
pub const LEAF_SPAN: usize = ENTRIES * PAGE_SIZE;

/// Where the loader maps all physical memory.
pub const PHYSICAL_MAP: usize = 0xffff_8000_0000_0000;

const ENTRIES: usize = 512;
const ADDRESS_BITS: u64 = 0x000f_ffff_ffff_f000;

/// No entry that names a table has this bit, which would forbid execution.
const HAS_NOTE: u64 = 1 << 63;

const IA32_PAT: u32 = 0x277;
/// The memory types that a page's flags can select. They are those of a reset, but
/// for the second, which `WRITE_THROUGH` alone selects: it is write-combining.
const MEMORY_TYPES: u64 = 0x0007_0406_0007_0106;

type Table = [AtomicU64; ENTRIES];

/// What a page is for.
#[derive(Clone, Copy)]
pub enum Use {
    Data,
    Device,
    Code,
}

impl Use {
    fn flags(self) -> Flags {
        Flags::PRESENT
            | match self {
                Self::Data => Flags::WRITABLE | Flags::NO_EXECUTE,
                Self::Device => Self::Data.flags() | Flags::NO_CACHE | Flags::WRITE_THROUGH,
                Self::Code => Flags::empty(),
            }
    }
}

/// Where physical address `physical` can be read and written.
pub fn physical_to_pointer(physical: usize) -> *mut u8 {
    core::ptr::with_exposed_provenance_mut(PHYSICAL_MAP + physical)
}

fn table_at(entry: u64) -> &'static Table {
    // SAFETY: entries above the leaves name tables, and the physical map holds them.
    unsafe { &*physical_to_pointer((entry & ADDRESS_BITS) as usize).cast() }
}

/// The physical address of the top-level table.
pub fn root() -> usize {
    Cr3::read().0.start_address().as_u64() as usize
}

fn index(address: usize, level: u32) -> usize {
    (address >> (3 + 9 * level)) % ENTRIES
}

fn is_present(entry: u64) -> bool {
    entry & Flags::PRESENT.bits() != 0
}

/// The entry for `address` at `level`, where 1 is a leaf table. `new_table` may
/// supply the frame for a missing table, and is told its level.
fn entry(
    address: usize,
    level: u32,
    mut new_table: impl FnMut(u32) -> Option<usize>,
) -> Option<&'static AtomicU64> {
    let mut slot = &table_at(root() as u64)[index(address, 4)];
    for below in (level..4).rev() {
        let mut value = slot.load(Acquire);
        if !is_present(value) {
            let frame = new_table(below)?;
            // SAFETY: `new_table` hands over a frame that nothing else uses.
            unsafe { physical_to_pointer(frame).write_bytes(0, PAGE_SIZE) };
            value = frame as u64 | (Flags::PRESENT | Flags::WRITABLE).bits();
            slot.store(value, Release);
        } else if value & Flags::HUGE_PAGE.bits() != 0 {
            break;
        }
        slot = &table_at(value)[index(address, below)];
    }
    Some(slot)
}

/// Maps the page at `address` to `frame`. `new_table` is as for [`entry`], and this
/// fails if that does.
///
/// # Safety
/// The page is not mapped, the caller may use `frame` this way, and `new_table`
/// hands over unused frames.
pub unsafe fn map(
    address: usize,
    frame: usize,
    purpose: Use,
    new_table: impl FnMut(u32) -> Option<usize>,
) -> Option<()> {
    entry(address, 1, new_table)?.store(frame as u64 | purpose.flags().bits(), Release);
    Some(())
}

/// Unmaps the page at `address`, and returns its frame, which stays in use until
/// every TLB is flushed.
///
/// # Safety
/// The caller mapped the page, and nothing needs it.
pub unsafe fn unmap(address: usize) -> usize {
    let entry = entry(address, 1, |_| None).expect("the page is mapped");
    (entry.swap(0, Relaxed) & ADDRESS_BITS) as usize
}

/// The entries from the one for `address` to the end of its leaf table. `new_table` is
/// as for [`entry`].
fn get_leaf_entries(
    address: usize,
    new_table: impl FnMut(u32) -> Option<usize>,
) -> Option<&'static [AtomicU64]> {
    let physical = core::ptr::from_ref(entry(address, 1, new_table)?).addr() - PHYSICAL_MAP;
    Some(&table_at(physical as u64)[index(address, 1)..])
}

/// Maps the pages from `address` to the `frames` with these numbers, as data. The pages
/// share one leaf table.
///
/// # Safety
/// As for [`map`], for each page.
pub unsafe fn map_run(
    address: usize,
    frames: Range<usize>,
    new_table: impl FnMut(u32) -> Option<usize>,
) -> Option<()> {
    let entries = &get_leaf_entries(address, new_table)?[..frames.len()];
    for (entry, frame) in entries.iter().zip(frames) {
        entry.store((frame * PAGE_SIZE) as u64 | Use::Data.flags().bits(), Release);
    }
    Some(())
}

/// The numbers of the adjacent frames that are mapped from `address` on, up to
/// `max_count` frames or the end of the leaf table. `address` is mapped in a small page.
pub fn translate_run(address: usize, max_count: usize) -> Range<usize> {
    let entries = get_leaf_entries(address, |_| None).expect("the page is mapped");
    let get_frame = |entry: &AtomicU64| (entry.load(Relaxed) & ADDRESS_BITS) as usize / PAGE_SIZE;
    let first = get_frame(&entries[0]);
    let pairs = entries.iter().zip(first..first + max_count);
    first..first + pairs.take_while(|&(entry, frame)| get_frame(entry) == frame).count()
}

/// Unmaps `page_count` pages from `address`, which share one leaf table. Their frames
/// stay in use until every TLB is flushed.
///
/// # Safety
/// As for [`unmap`], for each page.
pub unsafe fn unmap_run(address: usize, page_count: usize) {
    let entries = get_leaf_entries(address, |_| None).expect("the pages are mapped");
    entries[..page_count].iter().for_each(|entry| entry.store(0, Relaxed));
}

/// Removes the leaf table for `address` if it maps nothing, and returns its frame number.
/// The frame stays in use until every TLB is flushed.
///
/// # Safety
/// The table exists, and the caller's module created it.
pub unsafe fn remove_table_if_empty(address: usize) -> Option<usize> {
    let parent = entry(address, 2, |_| None).expect("the table exists");
    let is_empty = table_at(parent.load(Relaxed)).iter().all(|entry| entry.load(Relaxed) == 0);
    is_empty.then(|| (parent.swap(0, Relaxed) & ADDRESS_BITS) as usize / PAGE_SIZE)
}

/// Gives this core the memory types that [`combine_writes`] relies on.
pub fn set_memory_types() {
    // SAFETY: every x86-64 has the MSR, and this core has used no page of the type
    // that changes.
    unsafe { Msr::new(IA32_PAT).write(MEMORY_TYPES) };
}

/// Makes the `len` bytes at `start` write-combining.
///
/// # Safety
/// They are a device's memory, mapped in small pages, which no other core has used.
pub unsafe fn combine_writes(start: usize, len: usize) {
    for page in (start..start + len).step_by(PAGE_SIZE) {
        let entry = entry(page, 1, |_| None).expect("the page is mapped");
        entry.fetch_or(Flags::WRITE_THROUGH.bits(), Relaxed);
    }
    x86_64::instructions::tlb::flush_all();
}

/// Sends combined writes on their way. Releasing a lock does not.
#[inline]
pub fn flush_combined_writes() {
    // SAFETY: SSE is part of x86-64.
    unsafe { core::arch::x86_64::_mm_sfence() };
}

/// Whether `address` can be read without a fault.
pub fn is_mapped(address: usize) -> bool {
    VirtAddr::try_new(address as u64).is_ok()
        && entry(address, 1, |_| None).is_some_and(|entry| is_present(entry.load(Acquire)))
}

/// The place of one leaf table.
pub struct LeafSlot(&'static AtomicU64);

impl LeafSlot {
    /// It exists if anything near `address` has ever been mapped.
    ///
    /// # Safety
    /// The caller owns every page in the [`LEAF_SPAN`] around `address`, and needs
    /// none that it unmaps.
    pub unsafe fn at(address: usize) -> Option<Self> {
        entry(address, 2, |_| None).map(Self)
    }

    /// Unmaps the whole table. Its frames stay in use until every TLB is flushed.
    pub fn unmap(&self) {
        self.0.fetch_and(!Flags::PRESENT.bits(), Relaxed);
    }

    /// The frame that an unmapped table still names for `address`.
    pub fn unmapped_frame(&self, address: usize) -> usize {
        (table_at(self.0.load(Relaxed))[index(address, 1)].load(Relaxed) & ADDRESS_BITS) as usize
    }

    /// Empties the slot of an unmapped table, and gives the table's frame.
    pub fn take_table(&self) -> usize {
        (self.0.swap(0, Relaxed) & ADDRESS_BITS) as usize
    }

    /// Keeps a number below 2^62 in an empty slot, where the CPU ignores it.
    pub fn set_note(&self, note: u64) {
        self.0.store(note << 1 | HAS_NOTE, Relaxed);
    }

    /// The number from [`Self::set_note`], until something is mapped here.
    pub fn note(&self) -> Option<u64> {
        let entry = self.0.load(Relaxed);
        (entry & HAS_NOTE != 0).then_some((entry & !HAS_NOTE) >> 1)
    }
}

/// Moves to a new top-level table in `frame`, which leaves the lower half empty:
/// whatever the loader mapped there is gone, and null pointers fault.
///
/// # Safety
/// Nothing else uses `frame` or the lower half.
pub unsafe fn leave_lower_half(frame: usize) {
    let (old, new) = (table_at(root() as u64), table_at(frame as u64));
    for (index, (old, new)) in old.iter().zip(new).enumerate() {
        new.store(if index < ENTRIES / 2 { 0 } else { old.load(Relaxed) }, Relaxed);
    }
    let frame = PhysFrame::containing_address(PhysAddr::new(frame as u64));
    // SAFETY: the upper half, which holds all that is in use, is unchanged.
    unsafe { Cr3::write(frame, Cr3Flags::empty()) };
}
