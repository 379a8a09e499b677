//! An extent is the pages of one span or one large block, at consecutive addresses.

use crate::arch::paging::PAGE_SIZE;
use core::ops::Range;

pub const SPAN_PAGE_COUNT: usize = 16;
pub const SPAN_SIZE: usize = SPAN_PAGE_COUNT * PAGE_SIZE;

/// What an extent holds.
#[derive(Clone, Copy)]
pub enum Kind {
    Span,
    Large,
}

/// The addresses of an extent, as a look-up returns them.
pub enum Extent {
    Span { start: usize },
    Large(Range<usize>),
}
