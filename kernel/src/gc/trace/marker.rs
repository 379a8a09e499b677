//! The tracer that marks, and the scanners that its work items name.

use super::{AnyTracer, Dispatch, HandleVisitor, Tracer};
use crate::cpu::PreemptOff;
use crate::gc::atomic_handle::AtomicHandle;
use crate::gc::barrier::Reference;
use crate::gc::code_address::CodeAddress;
use crate::gc::edge_list::{END_OF_LIST, MutexHeader};
use crate::gc::handle::Handle;
use crate::gc::heap::arena::{GRANULE, Granule, Kind, Span};
use crate::gc::heap::class::ObjectClass;
use crate::gc::heap::colors;
use crate::gc::roots;
use crate::gc::slice::SliceHeader;
use crate::gc::work::{self, BUFFER_CAPACITY, GcWork, WorkItem};
use core::alloc::Layout;
use core::cell::UnsafeCell;
use core::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use gokern_structures::collector::{Color, RootSlot};

/// A step ends when it has scanned this many bytes.
const STEP_BYTES: usize = 2048;
/// One call of a scanner handles this many bytes of a slice, or one item if that is more.
const CHUNK_BYTES: usize = 1024;
const ROOT_SLOTS_PER_CHUNK: usize = CHUNK_BYTES / GRANULE;

/// Handles a [`WorkItem`] that names it, given the item's `address` and `count`.
type Scanner = unsafe fn(marker: &mut Marker, address: usize, count: u32);

/// Turns white objects black. Marking cannot end while one exists, since it has borrowed a buffer.
/// Nothing is freed during marking, so the addresses in work items stay valid.
pub struct Marker {
    work: GcWork,
    white: Color,
    /// The size of the objects that it has marked and scanned.
    marked_bytes: usize,
    scanned_bytes: usize,
    /// Given up for a collection that must be traced in one call. Until then, other markers never
    /// wait for the work of one that was preempted.
    off: Option<PreemptOff>,
    /// Whether `visit_all` is handling work items.
    is_nested: bool,
}

impl Marker {
    /// `None` if marking is off.
    #[inline]
    pub fn begin() -> Option<Self> {
        let off = PreemptOff::enter();
        colors::is_marking().then(|| Self {
            work: work::lock_pool().borrow_work(),
            white: colors::get_white(&off),
            marked_bytes: 0,
            scanned_bytes: 0,
            off: Some(off),
            is_nested: false,
        })
    }

    pub fn has_work(&self) -> bool {
        self.work.item_count() != 0
    }

    /// Handles work items until it has scanned [`STEP_BYTES`], or has none left.
    #[inline]
    pub fn run_step(&mut self) {
        while self.scanned_bytes < STEP_BYTES && self.run_work_item() {}
    }

    /// Gives its work back, after passing `marked_bytes` and `scanned_bytes` to `report`. So marking
    /// cannot end before its counts are in.
    #[inline]
    pub fn finish<T>(mut self, report: impl FnOnce(usize, usize) -> T) -> T {
        let result = report(self.marked_bytes, self.scanned_bytes);
        let mut pool = work::lock_pool();
        if !pool.has_work() {
            // The pool then has two buffers with work, one of which another marker can take.
            self.work.share_half(|| &mut *pool);
        }
        pool.return_work(self.work);
        result
    }

    /// Adds the work of scanning `span`.
    ///
    /// # Safety
    /// The span belongs to the root table.
    pub unsafe fn push_root_span(&mut self, span: Span) {
        // SAFETY: the caller's promise; no span leaves the table during marking.
        self.push_slice(scan_root_slots, unsafe { roots::get_slots(span) });
    }

    /// Shades the objects of those of `slots` that are roots.
    #[inline]
    pub fn shade_roots(&mut self, slots: &[RootSlot]) {
        for slot in slots {
            // SAFETY: the slot was a root during this marking.
            unsafe { self.shade_reference(slot.get_root()) };
        }
    }

    #[inline(always)]
    fn run_work_item(&mut self) -> bool {
        let Some(item) = self.work.pop_if(|_| true) else { return false };
        // SAFETY: `encode` made every scanner's address, for an item that suits the scanner.
        unsafe {
            core::mem::transmute::<*const (), Scanner>(item.scanner.as_ptr())(
                self,
                item.address,
                item.count,
            )
        };
        true
    }

    #[inline(always)]
    fn push(&mut self, item: WorkItem) {
        self.work.push(item, work::lock_pool);
    }

    #[inline(always)]
    fn push_slice<T>(&mut self, scanner: Scanner, items: &[T]) {
        for chunk in items.chunks(u32::MAX as usize) {
            let address = chunk.as_ptr().expose_provenance();
            self.push(WorkItem { address, scanner: encode(scanner), count: chunk.len() as u32 });
        }
    }

    #[inline(always)]
    fn push_edge_list(&mut self, first_slot: u32) {
        if first_slot != END_OF_LIST {
            self.push(WorkItem {
                address: first_slot as usize,
                scanner: encode(scan_edge_list),
                count: 1,
            });
        }
    }

    /// The first `max_count` of the `count` items at `address`. The rest become a work item, which
    /// is handled after the work that the first ones add, so few items are pending at a time.
    ///
    /// # Safety
    /// `push_slice` made the address and the count, for `scanner`.
    #[inline(always)]
    unsafe fn take_chunk<'a, T>(
        &mut self,
        scanner: Scanner,
        address: usize,
        count: u32,
        max_count: usize,
    ) -> &'a [T] {
        // SAFETY: the caller's promise.
        let items = unsafe {
            core::slice::from_raw_parts(with_exposed_provenance::<T>(address), count as usize)
        };
        let (chunk, rest) = items.split_at(items.len().min(max_count));
        self.push_slice(scanner, rest);
        chunk
    }

    /// # Safety
    /// `bits` is zero, or a reference that is valid as for [`Reference::try_mark`].
    #[inline(always)]
    unsafe fn shade_reference(&mut self, bits: u64) {
        let Some(reference) = Reference::from_bits(bits) else { return };
        // SAFETY: the caller's promise.
        if let Some(item) = unsafe { reference.try_mark(self.white) } {
            self.push_object(item, item.scanner == get_leaf_scanner());
        }
    }

    /// `object` is the target of an edge, and holds a `T`.
    #[inline(always)]
    fn shade_edge<T: ?Sized>(&mut self, object: Granule) {
        let reference = Reference { object, scanner: get_scanner::<T>() };
        // SAFETY: tracers see only objects that are reachable, and so valid edges.
        if let Some(item) = unsafe { reference.try_mark(self.white) } {
            self.push_object(item, !T::HAS_EDGES);
        }
    }

    #[inline(always)]
    fn push_object(&mut self, item: WorkItem, is_leaf: bool) {
        // SAFETY: the item names an object.
        if is_leaf { unsafe { self.count_object(item.address) } } else { self.push(item) }
    }

    /// # Safety
    /// An object starts at `address`.
    #[inline(always)]
    unsafe fn count_object(&mut self, address: usize) {
        // SAFETY: the caller's promise.
        self.marked_bytes += unsafe { Span::around_unchecked(address) }.object_size();
    }
}

impl HandleVisitor for Marker {
    #[inline(always)]
    fn visit_handle<T: ?Sized>(&mut self, handle: &Handle) {
        self.shade_edge::<T>(handle.get_object());
    }

    #[inline(always)]
    fn visit_cell<T: ?Sized>(&mut self, cell: &AtomicHandle) {
        if let Some(object) = cell.get_object() {
            self.shade_edge::<T>(object);
        }
    }

    #[inline(always)]
    fn visit_mutex<T>(&mut self, header: &MutexHeader, _: &UnsafeCell<T>) {
        self.push_edge_list(header.get_first_edge());
    }

    fn erase(&mut self) -> AnyTracer<'_> {
        AnyTracer::Mark(self)
    }
}

impl Tracer for Marker {
    #[inline(always)]
    fn visit_slice<T>(&mut self, items: &[T]) {
        if T::HAS_EDGES {
            self.push_slice(scan_items::<T>, items);
        }
    }

    fn visit_all<'a, T: 'a>(&mut self, items: impl Iterator<Item = &'a T>) {
        if !T::HAS_EDGES {
            return;
        }
        self.off = None;
        let was_nested = core::mem::replace(&mut self.is_nested, true);
        for item in items {
            self.visit(item);
            self.scanned_bytes += size_of::<T>();
            // Otherwise a large map would need a work item for each of its entries at once.
            while !was_nested && self.work.item_count() > BUFFER_CAPACITY / 4 {
                self.run_work_item();
            }
        }
        self.is_nested = was_nested;
    }
}

#[inline(always)]
fn encode(scanner: Scanner) -> CodeAddress {
    // SAFETY: it is a function.
    unsafe { CodeAddress::new(scanner as *const ()) }
}

/// The scanner of the object behind a `Gc<T>`.
#[inline(always)]
pub fn get_scanner<T: ?Sized>() -> CodeAddress {
    encode(if T::HAS_EDGES { <T as Object>::SCANNER } else { scan_leaf })
}

/// The scanner of an object that has no edges, or no value yet.
#[inline(always)]
pub fn get_leaf_scanner() -> CodeAddress {
    encode(scan_leaf)
}

/// The class of an object that is made of `T`s and has this `layout`.
#[inline(always)]
pub fn get_object_class<T>(layout: Layout) -> ObjectClass {
    ObjectClass::of(if T::NEEDS_DROP { Kind::Finalized } else { Kind::Plain }, layout)
}

trait Object {
    const SCANNER: Scanner;
}

/// Only `str` is left to this implementation, since no other unsized object can be created.
impl<T: ?Sized> Object for T {
    default const SCANNER: Scanner = scan_leaf;
}

impl<T> Object for T {
    const SCANNER: Scanner = scan_value::<T>;
}

impl<T> Object for [T] {
    const SCANNER: Scanner = scan_slice_object::<T>;
}

unsafe fn scan_leaf(marker: &mut Marker, address: usize, _: u32) {
    // SAFETY: the item names an object.
    unsafe { marker.count_object(address) };
    marker.scanned_bytes += GRANULE;
}

/// It also takes the next items for as long as they have its type, which saves an indirect call
/// for each node of a list or a tree.
unsafe fn scan_value<T>(marker: &mut Marker, mut address: usize, _: u32) {
    let (size, own_scanner) = (get_object_class::<T>(Layout::new::<T>()).size, get_scanner::<T>());
    let mut total_size = 0;
    loop {
        // SAFETY: the item names an object that holds a `T`.
        marker.visit(unsafe { &*with_exposed_provenance::<T>(address) });
        total_size += size;
        let is_next = |item: &WorkItem| item.scanner == own_scanner && total_size < STEP_BYTES;
        let Some(next) = marker.work.pop_if(is_next) else { break };
        address = next.address;
    }
    marker.marked_bytes += total_size;
    marker.scanned_bytes += total_size;
}

unsafe fn scan_slice_object<T>(marker: &mut Marker, address: usize, count: u32) {
    // SAFETY: the item names an object that holds a `[T]`.
    unsafe {
        scan_leaf(marker, address, count);
        marker.visit_slice(&*SliceHeader::<T>::get_items(with_exposed_provenance_mut(address)));
    }
}

unsafe fn scan_items<T>(marker: &mut Marker, address: usize, count: u32) {
    let item_size = size_of::<T>().max(1);
    // SAFETY: `visit_slice` made the item.
    let items = unsafe {
        marker.take_chunk::<T>(scan_items::<T>, address, count, CHUNK_BYTES.div_ceil(item_size))
    };
    items.iter().for_each(|item| marker.visit(item));
    marker.scanned_bytes += items.len() * item_size;
}

unsafe fn scan_root_slots(marker: &mut Marker, address: usize, count: u32) {
    // SAFETY: `push_root_span` made the item.
    let slots = unsafe { marker.take_chunk(scan_root_slots, address, count, ROOT_SLOTS_PER_CHUNK) };
    marker.shade_roots(slots);
    // Most slots are free, and cost less than the same bytes of an object.
    marker.scanned_bytes += size_of_val(slots) / 4;
}

/// The item's `address` is the index of a linked slot.
unsafe fn scan_edge_list(marker: &mut Marker, address: usize, _: u32) {
    // SAFETY: the list of a live mutex does not change during marking, so its slots stay linked.
    let get_slot = |index| (index != END_OF_LIST).then(|| unsafe { roots::get_slot(index) });
    let slots = core::iter::successors(get_slot(address as u32), |slot| get_slot(slot.get_next()));
    // As in `take_chunk`, the rest of the list goes below the work that this chunk adds.
    slots
        .clone()
        .nth(ROOT_SLOTS_PER_CHUNK - 1)
        .inspect(|last| marker.push_edge_list(last.get_next()));
    for slot in slots.take(ROOT_SLOTS_PER_CHUNK) {
        // SAFETY: the slot is linked.
        unsafe { marker.shade_reference(slot.get_reference()) };
        marker.scanned_bytes += GRANULE;
    }
}
