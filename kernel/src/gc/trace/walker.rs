//! The two tracers that visit one value, without following its `Gc`s: [`adopt_value`] for a new
//! object, and the recorder of a `GcMutex`'s edge list.

use super::{AnyTracer, Dispatch, HandleVisitor, Tracer};
use crate::gc::atomic_handle::AtomicHandle;
use crate::gc::barrier::Reference;
use crate::gc::edge_list::{MutexHeader, Registration};
use crate::gc::handle::Handle;
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;

/// Containers that are nested deeper than this are visited later, to bound the stack.
const MAX_DEPTH: usize = 8;

/// Applies the action `A` to each `Gc`, `GcCell` and `GcMutex` in a value.
pub struct Walker<A> {
    action: A,
    depth: usize,
    deferred: Vec<DeferredSlice<A>>,
    /// Cleared when a part is left out. Its `Gc`s stay roots, which is always safe.
    is_complete: bool,
}

struct DeferredSlice<A> {
    items: *const (),
    len: usize,
    visit: unsafe fn(&mut Walker<A>, items: *const (), len: usize),
}

pub trait Action {
    /// Whether to leave out the rest of the value.
    fn should_stop(&self) -> bool;
}

/// Turns roots into edges of the object `owner`.
pub struct Adopt {
    owner: Reference,
}

/// Links root slots into the edge list of `header`, whose lock the walker's creator holds.
pub struct Record {
    header: *const MutexHeader,
}

/// Turns the roots in `value` into edges, and registers its mutexes.
///
/// # Safety
/// `value` is a new part of the object `owner`, for which the caller holds a root. Only the caller
/// and markers have access to it, and `owner.scanner` visits it.
#[inline(always)]
pub unsafe fn adopt_value<T>(value: &T, owner: Reference) {
    Walker::walk(Adopt { owner }, value);
}

/// A `Recorder` for data of type `T`.
unsafe fn record_edges<T>(header: &MutexHeader, data: *const ()) -> bool {
    // SAFETY: `visit_mutex` registered a `T`, and the caller holds its lock.
    Walker::walk(Record { header }, unsafe { &*data.cast::<T>() })
}

impl<A: Action> Walker<A>
where
    Self: HandleVisitor,
{
    /// Returns whether it visited all of `value`.
    #[inline(always)]
    fn walk<T>(action: A, value: &T) -> bool {
        let mut walker = Self { action, depth: 0, deferred: Vec::new(), is_complete: true };
        walker.visit(value);
        // By value, so that for a type without containers the walker is optimized away.
        if walker.deferred.capacity() != 0 {
            return walker.visit_deferred();
        }
        ManuallyDrop::new(walker).is_complete
    }

    #[cold]
    #[inline(never)]
    fn visit_deferred(mut self) -> bool {
        while let Some(DeferredSlice { items, len, visit }) = self.deferred.pop() {
            // SAFETY: the slice is part of the value that `walk` still borrows.
            unsafe { visit(&mut self, items, len) };
        }
        self.is_complete
    }

    #[cold]
    fn defer_slice<T>(&mut self, items: &[T]) {
        let visit = |walker: &mut Self, items: *const (), len| {
            // SAFETY: `visit_deferred` passes back the pointer and the length from below.
            walker.visit_slice(unsafe { core::slice::from_raw_parts(items.cast::<T>(), len) });
        };
        if self.deferred.try_reserve(1).is_ok() {
            self.deferred.push(DeferredSlice {
                items: items.as_ptr().cast(),
                len: items.len(),
                visit,
            });
        } else {
            self.is_complete = false;
        }
    }
}

impl<A: Action> Tracer for Walker<A>
where
    Self: HandleVisitor,
{
    #[inline]
    fn visit_slice<T>(&mut self, items: &[T]) {
        if !T::HAS_EDGES || items.is_empty() {
            return;
        }
        if self.depth == MAX_DEPTH {
            return self.defer_slice(items);
        }
        self.depth += 1;
        self.visit_all(items.iter());
        self.depth -= 1;
    }

    #[inline]
    fn visit_all<'a, T: 'a>(&mut self, items: impl Iterator<Item = &'a T>) {
        if !T::HAS_EDGES {
            return;
        }
        for item in items {
            if self.action.should_stop() {
                self.is_complete = false;
                return;
            }
            self.visit(item);
        }
    }
}

impl Action for Adopt {
    #[inline(always)]
    fn should_stop(&self) -> bool {
        false
    }
}

impl HandleVisitor for Walker<Adopt> {
    #[inline(always)]
    fn visit_handle<T: ?Sized>(&mut self, handle: &Handle) {
        // SAFETY: the contract of `adopt_value`; `TraceFields` visits each handle once.
        unsafe { handle.convert_to_edge() };
    }

    #[inline(always)]
    fn visit_cell<T: ?Sized>(&mut self, cell: &AtomicHandle) {
        // SAFETY: as in `visit_handle`.
        unsafe { cell.convert_to_edge() };
    }

    #[inline]
    fn visit_mutex<T>(&mut self, header: &MutexHeader, data: &UnsafeCell<T>) {
        let (owner, data) = (self.action.owner, data.get().cast_const().cast());
        // SAFETY: as in `visit_handle`; `TraceFields` promises that the mutex does not move.
        unsafe { header.register(Registration { owner, data, record: record_edges::<T> }) };
    }

    fn erase(&mut self) -> AnyTracer<'_> {
        AnyTracer::Adopt(self)
    }
}

impl Record {
    fn get_header(&self) -> &MutexHeader {
        // SAFETY: `record_edges` borrows the header for as long as the walker exists.
        unsafe { &*self.header }
    }
}

impl Action for Record {
    /// So that the program does not wait for a pass over all of the data.
    #[inline]
    fn should_stop(&self) -> bool {
        self.get_header().lock.has_waiters()
    }
}

impl Walker<Record> {
    #[inline]
    fn link_slot(&mut self, index: u32) {
        // SAFETY: nothing in a mutex's data is adopted, so each `Gc` there owns a slot.
        self.is_complete &= unsafe { self.action.get_header().link_slot(index) };
    }
}

impl HandleVisitor for Walker<Record> {
    #[inline]
    fn visit_handle<T: ?Sized>(&mut self, handle: &Handle) {
        self.link_slot(handle.get_root());
    }

    #[inline]
    fn visit_cell<T: ?Sized>(&mut self, cell: &AtomicHandle) {
        cell.get_root().inspect(|&index| self.link_slot(index));
    }

    fn visit_mutex<T>(&mut self, _: &MutexHeader, data: &UnsafeCell<T>) {
        // SAFETY: a guard of this inner mutex would borrow from one of the outer mutex, whose lock
        // we hold. So none is in use.
        self.visit(unsafe { &*data.get() });
    }

    fn erase(&mut self) -> AnyTracer<'_> {
        AnyTracer::Record(self)
    }
}
