//! `GcCell`.

use super::atomic_handle::AtomicHandle;
use super::code_address::CodeAddress;
use super::handle::Handle;
use super::heap::arena::Granule;
use super::pointer::Gc;
use super::trace::{NoGc, Trace, TraceFields, Tracer, marker};
use core::fmt;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, transmute_copy};

mod sealed {
    /// Implemented only for types that have the layout of an `Option<Handle>`.
    pub trait Pointer {
        type Target: ?Sized;
    }
}

/// What a [`GcCell`] can hold: a `Gc<_>` or an `Option<Gc<_>>`.
pub trait GcPointer: Clone + sealed::Pointer {}

impl<T: ?Sized> sealed::Pointer for Gc<T> {
    type Target = T;
}

impl<T: ?Sized> sealed::Pointer for Option<Gc<T>> {
    type Target = T;
}

impl<T: ?Sized> GcPointer for Gc<T> {}
impl<T: ?Sized> GcPointer for Option<Gc<T>> {}

/// A pointer that can be changed inside a collected object, by any goroutine.
///
/// It is atomic: whoever gets a pointer also sees what was written before it was set.
pub struct GcCell<P> {
    handle: AtomicHandle,
    invariant: PhantomData<*mut P>,
}

// SAFETY: it only passes clones of a `P` between goroutines, atomically.
unsafe impl<P: Send> Send for GcCell<P> {}
// SAFETY: as above.
unsafe impl<P: Send> Sync for GcCell<P> {}

impl<P> !NoGc for GcCell<P> {}
impl<P> Trace for GcCell<P> {}

// SAFETY: the cell changes only through the write barrier, and dropping an edge does nothing. A
// cell can be created only for a `GcPointer`, so the bound excludes no value.
unsafe impl<P: GcPointer> TraceFields for GcCell<P> {
    const NEEDS_DROP: bool = false;

    #[inline(always)]
    fn trace_fields(&self, tracer: &mut impl Tracer) {
        tracer.visit_cell::<P::Target>(&self.handle);
    }
}

impl<P: GcPointer> GcCell<P> {
    /// A cell that holds `pointer`.
    #[inline]
    pub const fn new(pointer: P) -> Self {
        // SAFETY: a `Gc` that is passed by value is a root, and it is forgotten next.
        let handle = unsafe { AtomicHandle::new(as_handle(&pointer).as_ref()) };
        core::mem::forget(pointer);
        Self { handle, invariant: PhantomData }
    }

    /// A clone of what it holds.
    #[inline]
    pub fn get(&self) -> P {
        // SAFETY: the cell holds only handles that were `P`s, here and below.
        unsafe { from_handle(self.handle.load(Self::get_scanner())) }
    }

    /// Changes what it holds. In an object, between collections, it needs no locked instruction.
    #[inline]
    pub fn set(&self, pointer: P) {
        // SAFETY: as in `get`; a `Gc` that is passed by value is a root.
        unsafe { self.handle.store(into_handle(pointer), Self::get_scanner()) };
    }

    /// [`Self::set`], returning what it held, in one atomic step.
    pub fn replace(&self, pointer: P) -> P {
        self.update(|_| true, pointer).unwrap_or_else(|previous| previous)
    }

    /// [`Self::replace`], only if it points at the same object as `current`. Otherwise the
    /// error is what it holds.
    pub fn compare_exchange(&self, current: P, new: P) -> Result<P, P> {
        let expected = as_handle(&current).as_ref().map(Handle::get_object);
        self.update(|object| object == expected, new)
    }

    #[inline]
    fn update(&self, predicate: impl Fn(Option<Granule>) -> bool, new: P) -> Result<P, P> {
        // SAFETY: as in `set`.
        unsafe {
            let result = self.handle.update(predicate, into_handle(new), Self::get_scanner());
            result.map(|previous| from_handle(previous)).map_err(|held| from_handle(held))
        }
    }

    #[inline(always)]
    fn get_scanner() -> CodeAddress {
        marker::get_scanner::<P::Target>()
    }
}

#[inline(always)]
const fn as_handle<P: GcPointer>(pointer: &P) -> &Option<Handle> {
    const {
        assert!(
            size_of::<P>() == size_of::<Handle>()
                && size_of::<Option<Handle>>() == size_of::<Handle>()
        )
    };
    // SAFETY: `Gc` is a transparent `Handle`. The sizes show that both `Option`s encode `None` in
    // its only niche, which has one value: an object index of zero.
    unsafe { &*core::ptr::from_ref(pointer).cast() }
}

#[inline(always)]
fn into_handle<P: GcPointer>(pointer: P) -> Option<Handle> {
    // SAFETY: the original is not dropped.
    unsafe { core::ptr::read(as_handle(&*ManuallyDrop::new(pointer))) }
}

/// # Safety
/// `handle` names the same object as some `P`, or is `None` as some `P` was.
#[inline(always)]
unsafe fn from_handle<P: GcPointer>(handle: Option<Handle>) -> P {
    // SAFETY: the caller's promise, and the layout as in `as_handle`.
    unsafe { transmute_copy(&ManuallyDrop::new(handle)) }
}

impl<T: ?Sized> Default for GcCell<Option<Gc<T>>> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<P: GcPointer> Clone for GcCell<P> {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

/// Shows the address and not the value, which may lead back here.
impl<P> fmt::Debug for GcCell<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.handle.get_object().map_or(0, Granule::start);
        f.debug_tuple("GcCell").field(&core::ptr::without_provenance::<u8>(address)).finish()
    }
}
