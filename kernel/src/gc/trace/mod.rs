//! Finding the `Gc`s in a value.
//!
//! [`TraceFields`] lists a type's fields, and memory safety rests on it alone: a `Gc` that it does
//! not visit stays a root. [`Trace`] only refuses the types in which such a root could make a
//! cycle leak. The three tracers are in `marker` and `walker`. They and the dispatch below call one
//! another, as any recursive traversal does.

mod bounds;
mod containers;
pub mod marker;
pub mod walker;

pub use bounds::{NoGc, Trace};

use super::atomic_handle::AtomicHandle;
use super::edge_list::MutexHeader;
use super::handle::Handle;
use core::cell::UnsafeCell;
use core::ptr::{DynMetadata, Pointee};
use marker::Marker;
use walker::{Adopt, Record, Walker};

/// Lists the parts of a value that can hold a [`Gc`](super::Gc). `#[derive(Trace)]` implements it.
/// Implement it by hand, together with [`Trace`], only for a container from another crate.
///
/// ```
/// # use gokern::prelude::*;
/// use gokern::gc::{Gc, Trace, TraceFields, Tracer};
///
/// struct Stack(Vec<Gc<u8>>);
///
/// impl Trace for Stack {}
///
/// // SAFETY: it owns the items, has no interior mutability, and has no destructor of its own.
/// unsafe impl TraceFields for Stack {
///     fn trace_fields(&self, tracer: &mut impl Tracer) {
///         tracer.visit_all(self.0.iter());
///     }
/// }
///
/// assert_eq!(*Gc::new(Stack(vec![Gc::new(7)])).0[0], 7);
/// ```
///
/// # Safety
/// - `trace_fields` visits only parts that `self` owns exclusively, and each at most once. They are
///   not temporaries, since a tracer can visit a part after the call has returned.
/// - While `self` is shared, every call visits the same parts at the same addresses, and nothing
///   gives `&mut` access to them. Calls can run on any core at once, even if `Self` is not `Sync`.
/// - It does nothing else: it does not block, allocate or panic.
/// - The type's destructor only drops the parts, since their objects may have been freed.
/// - The implementation has no bounds other than those of the type's definition.
pub unsafe trait TraceFields {
    /// Whether `trace_fields` can visit a `Gc`.
    #[doc(hidden)]
    const HAS_EDGES: bool = true;

    /// Whether a dead value must be dropped. An edge need not be, unlike a root.
    #[doc(hidden)]
    const NEEDS_DROP: bool = core::mem::needs_drop::<Self>();

    /// Passes each part to `tracer`.
    fn trace_fields(&self, tracer: &mut impl Tracer);
}

/// The argument of [`TraceFields::trace_fields`].
pub trait Tracer: HandleVisitor {
    /// Visits a field.
    #[inline(always)]
    fn visit<T: ?Sized>(&mut self, value: &T) {
        if T::HAS_EDGES {
            value.dispatch(self);
        }
    }

    /// Visits each item, now or later. So a long or deeply nested value needs little stack, and
    /// does not delay preemption.
    fn visit_slice<T>(&mut self, items: &[T]);

    /// Visits each item of a collection that is not a slice.
    fn visit_all<'a, T: 'a>(&mut self, items: impl Iterator<Item = &'a T>);
}

/// What a tracer does at the collector's own types. `T` is the type of the object or of the data.
pub trait HandleVisitor: Sized {
    fn visit_handle<T: ?Sized>(&mut self, handle: &Handle);
    fn visit_cell<T: ?Sized>(&mut self, cell: &AtomicHandle);
    fn visit_mutex<T>(&mut self, header: &MutexHeader, data: &UnsafeCell<T>);
    fn erase(&mut self) -> AnyTracer<'_>;
}

/// A tracer, as a method in a vtable takes it.
pub enum AnyTracer<'a> {
    Mark(&'a mut Marker),
    Adopt(&'a mut Walker<Adopt>),
    Record(&'a mut Walker<Record>),
}

/// The supertrait of [`Trace`] that puts tracing in a trait object's vtable. Every type has it.
///
/// # Safety
/// As for [`TraceFields`].
pub unsafe trait TraceObject {
    #[doc(hidden)]
    fn __trace_object(&self, tracer: AnyTracer<'_>);
}

// SAFETY: it visits nothing. On a trait object with `Trace`, the vtable takes precedence.
unsafe impl<T: ?Sized> TraceObject for T {
    default fn __trace_object(&self, _: AnyTracer<'_>) {}
}

// SAFETY: it is `trace_fields`.
unsafe impl<T: ?Sized + TraceFields> TraceObject for T {
    fn __trace_object(&self, tracer: AnyTracer<'_>) {
        match tracer {
            AnyTracer::Mark(tracer) => self.trace_fields(tracer),
            AnyTracer::Adopt(tracer) => self.trace_fields(tracer),
            AnyTracer::Record(tracer) => self.trace_fields(tracer),
        }
    }
}

/// [`TraceFields`] for any type: one without it has no edges, unless it is a trait object.
pub trait Dispatch {
    const HAS_EDGES: bool;
    const NEEDS_DROP: bool;
    fn dispatch(&self, tracer: &mut impl Tracer);
}

impl<T: ?Sized> Dispatch for T {
    default const HAS_EDGES: bool = T::IS_TRAIT_OBJECT;
    default const NEEDS_DROP: bool = core::mem::needs_drop::<T>();

    #[inline(always)]
    default fn dispatch(&self, tracer: &mut impl Tracer) {
        T::__trace_object(self, tracer.erase());
    }
}

impl<T: ?Sized + TraceFields> Dispatch for T {
    const HAS_EDGES: bool = <T as TraceFields>::HAS_EDGES;
    const NEEDS_DROP: bool = <T as TraceFields>::NEEDS_DROP;

    #[inline(always)]
    fn dispatch(&self, tracer: &mut impl Tracer) {
        self.trace_fields(tracer);
    }
}

trait MaybeTraitObject {
    const IS_TRAIT_OBJECT: bool;
}

impl<T: ?Sized> MaybeTraitObject for T {
    default const IS_TRAIT_OBJECT: bool = false;
}

impl<T: ?Sized + Pointee<Metadata = DynMetadata<T>>> MaybeTraitObject for T {
    const IS_TRAIT_OBJECT: bool = true;
}
