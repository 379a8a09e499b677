//! The compile-time check that the collector can see each `Gc` in an object.

use super::TraceObject;
use core::marker::PhantomData;
use core::ptr::NonNull;

/// Types that can be in a [`Gc`](crate::gc::Gc).
///
/// A type that holds no `Gc` has it automatically. So do `Option`, `Result`, tuples, arrays, `Box`,
/// `Vec` and the other collections, if their items do. A struct or an enum that holds a `Gc` needs
/// `#[derive(Trace)]`. For the `Gc`s in a trait object to be traced, make this a supertrait.
#[marker]
// rustc drops an attribute's notes from most of these errors, so the advice is in the message.
#[diagnostic::on_unimplemented(
    message = "the collector cannot trace the `Gc` in `{Self}`: add `#[derive(Trace)]` to each type that holds it, \
               and use `GcMutex` or `GcCell` in place of a `Mutex`, `RwLock`, `RefCell` or `Cell`"
)]
pub trait Trace: TraceObject {}

impl<T: ?Sized + NoGc> Trace for T {}

/// Types that hold no [`Gc`](crate::gc::Gc), other than as a root: behind a reference, an `Arc`, a
/// channel or a boxed closure. The compiler implements it.
#[diagnostic::on_unimplemented(
    message = "the collector cannot trace this `{Self}`: add `#[derive(Trace)]` to each type that holds it, \
               and use `GcMutex` or `GcCell` in place of a `Mutex`, `RwLock`, `RefCell` or `Cell`"
)]
pub auto trait NoGc {}

// A pointer does not own its target. `containers` has the types that do.
impl<T: ?Sized> NoGc for *const T {}
impl<T: ?Sized> NoGc for *mut T {}
impl<T: ?Sized> NoGc for NonNull<T> {}
impl<T: ?Sized> NoGc for &T {}
impl<T: ?Sized> NoGc for &mut T {}
impl<T: ?Sized> NoGc for PhantomData<T> {}

/// Implements [`Trace`] for a type whose parameters meet the bounds.
///
/// If the type also is [`NoGc`], the blanket implementation applies too, and rustc cannot choose
/// between two when the type has a lifetime. The first implementation here specializes both, so
/// it is chosen. It must come first, since candidates are compared in order.
#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(specialization)]
macro_rules! __implement_trace {
    ([$($parameters:tt)*] $type:ty where [$($bounds:tt)*]) => {
        impl $($parameters)* $crate::gc::Trace for $type
        where
            $($bounds)*
            for<'any> $type: $crate::gc::NoGc,
        {
        }

        impl $($parameters)* $crate::gc::Trace for $type where $($bounds)* {}
    };
}
