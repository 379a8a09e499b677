//! What the code from `#[derive(Trace)]` calls. It is not part of the API.

#![allow(missing_docs, reason = "only generated code names these")]
#![expect(drop_bounds, reason = "the question is whether a type itself implements `Drop`")]

use super::trace::{Dispatch, NoGc, Trace};
use core::marker::PhantomData;

pub use crate::__implement_trace as implement_trace;

/// Whether a dead object must drop a traced field of this type.
pub const fn needs_drop<T: ?Sized>() -> bool {
    T::NEEDS_DROP
}

pub const fn implements_drop<T: ?Sized>() -> bool {
    trait MaybeDrop {
        const IMPLEMENTS_DROP: bool;
    }

    impl<T: ?Sized> MaybeDrop for T {
        default const IMPLEMENTS_DROP: bool = false;
    }

    impl<T: ?Sized + Drop> MaybeDrop for T {
        const IMPLEMENTS_DROP: bool = true;
    }

    T::IMPLEMENTS_DROP
}

/// Its method is never called. It is a scope, with `Self` and the bounds, for the checks.
pub trait CheckedFields {
    fn check_fields();
}

/// `(&&FieldCheck::<S>::NEW).check_field::<F>()` resolves to [`WithDrop`] if `S` implements `Drop`,
/// and otherwise, after one more dereference, to [`WithoutDrop`].
pub struct FieldCheck<S: ?Sized>(PhantomData<S>);

impl<S: ?Sized> FieldCheck<S> {
    pub const NEW: Self = Self(PhantomData);
}

pub trait WithDrop {
    fn check_field<F: ?Sized + VisibleToDestructor>(&self) {}
}

impl<S: ?Sized + Drop> WithDrop for &FieldCheck<S> {}

pub trait WithoutDrop {
    fn check_field<F: ?Sized + Trace>(&self) {}
}

impl<S: ?Sized> WithoutDrop for FieldCheck<S> {}

#[diagnostic::on_unimplemented(
    message = "a type that implements `Drop` cannot have a traced field of type `{Self}`",
    label = "`drop` could reach a freed object through this field",
    note = "move the `Drop` impl to a field's type that holds no `Gc`",
    note = "or give this field `#[trace(skip)]`, which keeps each `Gc` in it as a root"
)]
pub trait VisibleToDestructor {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized + NoGc> VisibleToDestructor for T {}
