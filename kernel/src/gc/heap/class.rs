//! The sizes to which collected objects are rounded.

use super::arena::{GRANULE, Kind, SPAN_SIZE};
use crate::gc::code_address::CodeAddress;
use core::alloc::Layout;
use gokern_structures::size_class::{self, SizeClass};

/// Above the heap's own classes come those that fit this many times in a span, or less.
const MAX_MEDIUM_PER_SPAN: usize = SPAN_SIZE / size_class::MAX_SIZE - 1;
const CLASSES: usize = size_class::COUNT + MAX_MEDIUM_PER_SPAN - 1;

/// How many different values [`ObjectClass::span_class`] has.
pub const SPAN_CLASS_COUNT: usize = 2 * CLASSES;

/// The last bytes of the slot of a [`Kind::Finalized`] object: its destructor, or `None` until
/// it has a value.
pub type Trailer = Option<CodeAddress>;

/// The trailer of the slot of `size` bytes at `address`.
#[inline]
pub fn get_trailer(address: usize, size: usize) -> *mut Trailer {
    core::ptr::with_exposed_provenance_mut(address + size - size_of::<Trailer>())
}

/// What decides where an object goes.
#[derive(Clone, Copy)]
pub struct ObjectClass {
    pub kind: Kind,
    /// The size of its slot.
    pub size: usize,
    /// Objects with the same value share spans. One with none has whole spans to itself.
    pub span_class: Option<usize>,
}

impl ObjectClass {
    /// `kind` is not `Roots`, and `layout` needs no more alignment than a span has.
    #[inline]
    pub fn of(kind: Kind, layout: Layout) -> Self {
        let trailer_size = if kind == Kind::Finalized { size_of::<Trailer>() } else { 0 };
        // An empty value still takes a slot, which must be aligned.
        Self::round_up(kind, (layout.size() + trailer_size).max(layout.align()), layout.align())
    }

    #[inline]
    fn round_up(kind: Kind, size: usize, align: usize) -> Self {
        let (class, size) = match Layout::from_size_align(size, align).ok().and_then(SizeClass::of)
        {
            Some(class) => (Some(class.index()), class.size()),
            None if size > SPAN_SIZE / 2 || align > GRANULE => {
                (None, size.next_multiple_of(SPAN_SIZE))
            }
            None => {
                let per_span = SPAN_SIZE / size.next_multiple_of(GRANULE);
                (Some(size_class::COUNT + per_span - 2), SPAN_SIZE / per_span / GRANULE * GRANULE)
            }
        };
        Self { kind, size, span_class: class.map(|class| kind as usize * CLASSES + class) }
    }
}

/// The span class of a span of this `kind` whose slots have `slot_size` bytes.
pub fn get_span_class(kind: Kind, slot_size: usize) -> Option<usize> {
    ObjectClass::round_up(kind, slot_size, GRANULE).span_class
}
