//! The byte that says whether an object's slot is free, marked or unmarked.

use crate::atomic::AtomicU8;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: u8 = 0;
const DESTRUCTOR_PENDING: u8 = 4;

/// One of the two states of an allocated object. They exchange the meanings black (marked) and
/// white (unmarked) when marking begins, so no pass has to clear the marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Color(pub u8);

impl Color {
    /// Black, before the first collection.
    pub const INITIAL: Self = Self(1);
    /// A value that no state has. It is white between collections.
    pub const NONE: Self = Self(u8::MAX);

    /// The other color. Both are single bits, so the sweep can free by masking.
    #[inline]
    pub const fn opposite(self) -> Self {
        Self(self.0 ^ 3)
    }
}

/// The state of one slot. Zero, the default, is free.
#[derive(Default)]
#[repr(transparent)]
pub struct ObjectState(AtomicU8);

impl ObjectState {
    /// Acquires what the last occupant's destructor wrote.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.0.load(Acquire) == FREE
    }

    /// Whether the object is allocated and has this color.
    #[inline]
    pub fn has_color(&self, color: Color) -> bool {
        self.0.load(Relaxed) == color.0
    }

    /// Acquires what preceded [`Self::set_destructor_pending`].
    #[inline]
    pub fn is_destructor_pending(&self) -> bool {
        self.0.load(Acquire) == DESTRUCTOR_PENDING
    }

    /// Marks the object if it is `white`, and returns whether it was.
    ///
    /// It takes no locked instruction, so two markers can both get `true`. The object is then
    /// scanned twice, which is harmless.
    #[inline]
    pub fn try_mark(&self, white: Color) -> bool {
        let is_white = self.has_color(white);
        if is_white {
            self.set_color(white.opposite());
        }
        is_white
    }

    /// Allocates the slot, or marks its object.
    #[inline]
    pub fn set_color(&self, color: Color) {
        self.0.store(color.0, Relaxed);
    }

    /// Records that the object is dead, and keeps its slot until it has been dropped.
    #[inline]
    pub fn set_destructor_pending(&self) {
        self.0.store(DESTRUCTOR_PENDING, Release);
    }

    /// Frees the slot.
    #[inline]
    pub fn set_free(&self) {
        self.0.store(FREE, Release);
    }
}
