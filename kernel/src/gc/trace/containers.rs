//! Tracing for the containers of `core`, `alloc` and `collections`.
//!
//! One argument covers the safety of every implementation here. Each container owns its items,
//! gives no `&mut` access through `&self`, and only drops the items in its destructor. Iterating
//! over one calls no `Hash` or `Ord`, so none of the program's code runs.

use super::{Dispatch, NoGc, Trace, TraceFields, Tracer};
use crate::__implement_trace;
use crate::collections::{self, BTreeMap, BTreeSet, BinaryHeap, LinkedList, VecDeque};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ptr::{DynMetadata, Pointee};

/// An array of up to this many items is traced as if they were fields.
const MAX_INLINE_ARRAY_LEN: usize = 8;

/// Implements the traits for a type that holds its parameters' values in its own bytes.
macro_rules! trace_inline {
    ($([$($item:ident),+ $(; $len:ident)?] $type:ty, |$this:ident, $tracer:ident| $body:expr;)*) => {$(
        __implement_trace!([<$($item),+ $(, const $len: usize)?>] $type where [$($item: Trace,)+]);

        // SAFETY: see the module's comment.
        unsafe impl<$($item),+ $(, const $len: usize)?> TraceFields for $type {
            const HAS_EDGES: bool = $(<$item as Dispatch>::HAS_EDGES)||+;
            const NEEDS_DROP: bool = $(<$item as Dispatch>::NEEDS_DROP)||+;

            #[inline(always)]
            fn trace_fields(&self, $tracer: &mut impl Tracer) {
                let $this = self;
                $body;
            }
        }
    )*};
}

trace_inline! {
    [T] Option<T>, |option, tracer| if let Some(value) = option { tracer.visit(value) };
    [T, E] Result<T, E>, |result, tracer| match result {
        Ok(value) => tracer.visit(value),
        Err(error) => tracer.visit(error),
    };
    [T] Reverse<T>, |reverse, tracer| tracer.visit(&reverse.0);
    [T] [T], |items, tracer| tracer.visit_slice(items);
    [T; N] [T; N], |items, tracer| if N <= MAX_INLINE_ARRAY_LEN {
        items.iter().for_each(|item| tracer.visit(item))
    } else {
        tracer.visit_slice(items)
    };
}

/// Does that for a tuple of these parameters, and for each shorter one.
macro_rules! trace_tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        trace_inline! {
            [$first $(, $rest)*] ($first, $($rest,)*), |tuple, tracer| {
                #[allow(non_snake_case, reason = "the parameters name the fields")]
                let ($first, $($rest,)*) = tuple;
                tracer.visit($first);
                $(tracer.visit($rest);)*
            };
        }
        trace_tuples!($($rest)*);
    };
}

trace_tuples!(A B C D E F G H I J K L);

/// A container whose items are visited when this is. As a slice of one, it lets the tracer defer
/// a container that is not a slice.
#[repr(transparent)]
struct Contents<C>(C);

#[inline(always)]
fn defer_contents<C>(container: &C, tracer: &mut impl Tracer) {
    // SAFETY: `Contents` is transparent.
    let contents = unsafe { &*core::ptr::from_ref(container).cast::<Contents<C>>() };
    tracer.visit_slice(core::slice::from_ref(contents));
}

/// Implements the traits for a type that owns a heap block of its parameters' values. It is traced
/// by `$body`, which runs as a separate work item if it follows `defer`.
macro_rules! trace_owner {
    ($([$($item:ident),+] $type:ty, $($defer:ident)? |$this:ident, $tracer:ident| $body:expr;)*) => {$(
        __implement_trace!([<$($item),+>] $type where [$($item: Trace,)+]);
        impl<$($item: NoGc),+> NoGc for $type {}
        trace_owner!(@fields $($defer)? [$($item),+] [$($item),+] $type, |$this, $tracer| $body);
    )*};
    (@fields defer [$($parameters:tt)*] $items:tt $type:ty, |$this:ident, $tracer:ident| $body:expr) => {
        trace_owner!(@fields [$($parameters)*] $items $type, |this, tracer| defer_contents(this, tracer));
        trace_owner!(@fields [$($parameters)*] $items Contents<$type>, |contents, $tracer| {
            let $this = &contents.0;
            $body
        });
    };
    (@fields [$($parameters:tt)*] [$($item:ident),+] $type:ty, |$this:ident, $tracer:ident| $body:expr) => {
        // SAFETY: see the module's comment.
        unsafe impl<$($parameters)*> TraceFields for $type {
            const HAS_EDGES: bool = $(<$item as Dispatch>::HAS_EDGES)||+;

            #[inline]
            fn trace_fields(&self, $tracer: &mut impl Tracer) {
                let $this = self;
                $body;
            }
        }
    };
}

trace_owner! {
    [T] Vec<T>, |items, tracer| tracer.visit_slice(items);
    [T] BinaryHeap<T>, |heap, tracer| tracer.visit_slice(heap.as_slice());
    [T] VecDeque<T>, |queue, tracer| {
        tracer.visit_slice(queue.as_slices().0);
        tracer.visit_slice(queue.as_slices().1)
    };
    [T] LinkedList<T>, defer |list, tracer| tracer.visit_all(list.iter());
    [T] BTreeSet<T>, defer |set, tracer| tracer.visit_all(set.iter());
    [T] collections::HashSet<T>, defer |set, tracer| tracer.visit_all(set.iter());
    [K, V] BTreeMap<K, V>, defer |map, tracer| {
        tracer.visit_all(map.keys());
        tracer.visit_all(map.values())
    };
    [K, V] collections::HashMap<K, V>, defer |map, tracer| {
        tracer.visit_all(map.keys());
        tracer.visit_all(map.values())
    };
}

__implement_trace!([<T: ?Sized>] Box<T> where [T: Trace,]);
trace_owner!(@fields defer [T: ?Sized] [T] Box<T>, |boxed, tracer| tracer.visit::<T>(boxed));

/// A boxed trait object counts as holding no `Gc`, so that a `Box<dyn Fn()>` needs no derive.
impl<T: ?Sized> NoGc for Box<T>
where
    <T as Pointee>::Metadata: StaticPart<T>,
    <<T as Pointee>::Metadata as StaticPart<T>>::Type: NoGc,
{
}

/// Implemented by the metadata of a pointer to `T`.
pub trait StaticPart<T: ?Sized> {
    /// `T`, or `()` if it is a trait object.
    type Type: ?Sized;
}

impl<T: ?Sized> StaticPart<T> for () {
    type Type = T;
}

impl<T: ?Sized> StaticPart<T> for usize {
    type Type = T;
}

impl<T: ?Sized, Object: ?Sized> StaticPart<T> for DynMetadata<Object> {
    type Type = ();
}
