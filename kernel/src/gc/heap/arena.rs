//! The collected heap's addresses, and the two tables that describe them.
//!
//! The heap is a range of addresses of its own, so a 32-bit granule index names an object. It is
//! divided into spans. A span holds objects of one size and [`Kind`], or is part of one large
//! object.
//!
//! Invariants: both tables are mapped for every span below [`get_span_count`], permanently. Each
//! granule has an [`ObjectState`], which is free except where an object starts. Span 0 is never
//! used, so its granule indexes can serve as sentinels.

use super::colors;
use crate::arch::paging::{self, PAGE_SIZE, Use};
use crate::cpu::PreemptOff;
use crate::memory::frames::{self, Frames};
use crate::memory::{OutOfMemory, tlb};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};
use gokern_structures::collector::{Color, ObjectState};

const BASE: usize = 0xffff_f500_0000_0000;
/// The most that granules numbered by a `u32` can cover.
pub const MAX_BYTES: usize = GRANULE << 32;
const STATES: usize = BASE + (1 << 40);
const ENTRIES: usize = BASE + (2 << 40);

pub const GRANULE: usize = 16;
/// So one page holds a span's states.
pub const SPAN_SIZE: usize = GRANULE * PAGE_SIZE;

static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The pages that hold objects or could, and those of the tables.
static OBJECT_PAGES: AtomicUsize = AtomicUsize::new(0);
static TABLE_PAGES: AtomicUsize = AtomicUsize::new(0);

/// What a span holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Objects that need no destructor.
    Plain,
    /// Objects that are dropped when they die.
    Finalized,
    /// Slots of the root table. They have no states, and are never swept.
    Roots,
}

/// What is known of a span. All zeros is a free one with no frames.
#[repr(align(16))]
pub struct Entry {
    /// The size of its objects, or zero while it has none.
    granules: AtomicU32,
    /// The span in which those objects are counted from: a large object's first.
    first: AtomicU32,
    /// The successor in whichever [`SpanQueue`] the span is in.
    next: AtomicU32,
    kind: AtomicU8,
    /// The color that was black when it was last swept, taken for use or freed.
    sweep_color: AtomicU8,
    /// Belongs to `destructors`, under its queue's lock.
    pub finalizer_state: AtomicU8,
    is_mapped: AtomicBool,
}

/// The index of any granule that the heap could have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Granule(pub u32);

/// The index of a span below [`get_span_count`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span(u32);

/// How many spans have tables.
#[inline]
pub fn get_span_count() -> usize {
    COUNT.load(Acquire)
}

/// Gives one more span its tables. Calls do not overlap.
pub fn extend() -> Result<Span, OutOfMemory> {
    let number = get_span_count();
    let entry = ENTRIES + number * size_of::<Entry>();
    for page in [STATES + number * PAGE_SIZE, entry & !(PAGE_SIZE - 1)] {
        if !paging::is_mapped(page) {
            // SAFETY: the page is not mapped, and nothing reads it before `COUNT` rises.
            unsafe {
                commit(page, Frames::take_highest)?;
                (page as *mut u8).write_bytes(0, PAGE_SIZE);
            }
            TABLE_PAGES.fetch_add(1, Relaxed);
        }
    }
    COUNT.store(number + 1, Release);
    Ok(Span(number as u32))
}

/// Maps `page` to the frame that `take` gives. Tables of any sort are never freed, so
/// they are kept from among the objects' frames, which then come back in long runs.
///
/// # Safety
/// The page is not mapped.
unsafe fn commit(
    page: usize,
    take: fn(&mut Frames) -> Result<usize, OutOfMemory>,
) -> Result<(), OutOfMemory> {
    frames::with(|frames| {
        let frame = take(frames)?;
        let new_table = |_| frames.take_highest().ok().map(|frame| frame * PAGE_SIZE);
        // SAFETY: the frames were just taken, and if mapping fails nothing leads to `frame`.
        unsafe {
            let mapped = paging::map(page, frame * PAGE_SIZE, Use::Data, new_table);
            mapped.ok_or(OutOfMemory).inspect_err(|_| frames.release(frame..frame + 1))
        }
    })
}

/// Visits the slots that are not free, merging those that are adjacent. Each range is mapped, if
/// the world is stopped.
pub fn for_each_object(visit: &mut dyn FnMut(Range<usize>)) {
    let mut run = 0..0;
    for span in Span::all().filter(|span| span.holds_objects()) {
        let size = span.object_size();
        for (address, _) in span.slots().filter(|(_, state)| !state.is_free()) {
            if address != run.end {
                visit(core::mem::replace(&mut run, address..address));
            }
            run.end += size;
        }
    }
    visit(run);
}

/// The bytes that hold objects, or could.
pub fn bytes_mapped() -> usize {
    OBJECT_PAGES.load(Relaxed) * PAGE_SIZE
}

/// Those, and the tables' too.
pub fn bytes_used() -> usize {
    bytes_mapped() + TABLE_PAGES.load(Relaxed) * PAGE_SIZE
}

impl Granule {
    /// The one at `address`, which is in the heap.
    #[inline(always)]
    pub fn at(address: usize) -> Self {
        Self(((address - BASE) / GRANULE) as u32)
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        BASE + self.0 as usize * GRANULE
    }

    /// # Safety
    /// It is in a span below [`get_span_count`].
    #[inline(always)]
    pub unsafe fn state(self) -> &'static ObjectState {
        // SAFETY: the caller's promise and the invariant.
        unsafe { &*((STATES + self.0 as usize) as *const ObjectState) }
    }
}

impl Span {
    #[inline]
    pub fn from_index(index: usize) -> Option<Self> {
        (index < get_span_count()).then_some(Self(index as u32))
    }

    /// The one that holds `address`, which may be any number.
    #[inline]
    pub fn around(address: usize) -> Option<Self> {
        Self::from_index(address.wrapping_sub(BASE) / SPAN_SIZE)
    }

    /// # Safety
    /// [`Self::around`] would find one.
    #[inline]
    pub unsafe fn around_unchecked(address: usize) -> Self {
        Self(((address - BASE) / SPAN_SIZE) as u32)
    }

    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        (0..get_span_count() as u32).map(Self)
    }

    /// This one and those after it, `len` in all.
    pub fn run(self, len: usize) -> impl Iterator<Item = Self> + Clone {
        (self.index()..self.index() + len).filter_map(Self::from_index)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn start(self) -> usize {
        BASE + self.index() * SPAN_SIZE
    }

    #[inline]
    pub fn entry(self) -> &'static Entry {
        // SAFETY: the invariant; zero is valid for every field.
        unsafe { &*(ENTRIES as *const Entry).add(self.index()) }
    }

    pub fn states(self) -> &'static [ObjectState; SPAN_SIZE / GRANULE] {
        // SAFETY: the invariant.
        unsafe { &*((STATES + self.index() * PAGE_SIZE) as *const _) }
    }

    /// Zero unless the span is in use.
    #[inline]
    pub fn object_size(self) -> usize {
        self.entry().granules.load(Acquire) as usize * GRANULE
    }

    /// For a span in use.
    pub fn kind(self) -> Kind {
        [Kind::Plain, Kind::Finalized, Kind::Roots][usize::from(self.entry().kind.load(Acquire))]
    }

    pub fn first(self) -> Self {
        Self(self.entry().first.load(Acquire))
    }

    /// Whether it is in use, for this `kind`.
    #[inline]
    pub fn holds(self, kind: Kind) -> bool {
        self.object_size() != 0 && self.entry().kind.load(Acquire) == kind as u8
    }

    /// Whether it is in use, and not for the root table.
    pub fn holds_objects(self) -> bool {
        self.object_size() != 0 && self.kind() != Kind::Roots
    }

    /// Whether it has been swept, taken for use or freed since `black` became black.
    ///
    /// A sweeper calls this after its other reads of the entry. Both changes of use set the color
    /// first, so it never sweeps a span on the strength of fields from two different uses.
    pub fn is_swept(self, black: Color) -> bool {
        self.entry().sweep_color.load(Acquire) == black.0
    }

    pub fn set_swept(self, black: Color) {
        self.entry().sweep_color.store(black.0, Relaxed);
    }

    /// The address and state of each slot that starts here.
    pub fn slots(self) -> impl Iterator<Item = (usize, &'static ObjectState)> {
        let size = if self.first() == self { self.object_size() } else { 0 };
        let offsets = (0..SPAN_SIZE.checked_div(size).map_or(0, |fit| fit.max(1)))
            .map(move |index| index * size);
        offsets.map(move |offset| (self.start() + offset, &self.states()[offset / GRANULE]))
    }

    /// Records what the caller's span is for.
    pub fn dedicate(self, off: &PreemptOff, kind: Kind, object_size: usize, first: Self) {
        self.set_swept(colors::get_black(off));
        self.entry().kind.store(kind as u8, Release);
        self.entry().first.store(first.0, Release);
        self.entry().granules.store((object_size / GRANULE) as u32, Release);
    }

    /// Undoes [`Self::dedicate`], once every state is free.
    pub fn vacate(self) {
        self.set_swept(colors::get_black(&PreemptOff::enter()));
        self.entry().granules.store(0, Release);
    }

    pub fn is_mapped(self) -> bool {
        self.entry().is_mapped.load(Relaxed)
    }

    fn pages(self) -> impl Iterator<Item = usize> {
        (self.start()..self.start() + SPAN_SIZE).step_by(PAGE_SIZE)
    }

    /// Gives the span its frames, unless it has them.
    ///
    /// # Safety
    /// The span is the caller's, and holds no object.
    pub unsafe fn map(self) -> Result<(), OutOfMemory> {
        if self.is_mapped() {
            return Ok(());
        }
        for (done, page) in self.pages().enumerate() {
            // SAFETY: the span is the caller's, and this page of it is not mapped. Those
            // before it were just mapped, and are unused.
            unsafe {
                commit(page, |frames| frames.take(1)).inspect_err(|_| self.unmap_pages(done))?
            };
        }
        self.entry().is_mapped.store(true, Relaxed);
        OBJECT_PAGES.fetch_add(SPAN_SIZE / PAGE_SIZE, Relaxed);
        Ok(())
    }

    /// Takes its frames away.
    ///
    /// # Safety
    /// The span is the caller's, is mapped, and holds no object.
    pub unsafe fn unmap(self) {
        self.entry().is_mapped.store(false, Relaxed);
        OBJECT_PAGES.fetch_sub(SPAN_SIZE / PAGE_SIZE, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.unmap_pages(SPAN_SIZE / PAGE_SIZE) };
    }

    /// # Safety
    /// Its first `count` pages are mapped, and nothing needs them.
    unsafe fn unmap_pages(self, count: usize) {
        let mut numbers = [0; SPAN_SIZE / PAGE_SIZE];
        for (number, page) in numbers[..count].iter_mut().zip(self.pages()) {
            // SAFETY: the caller's promise.
            *number = unsafe { paging::unmap(page) } / PAGE_SIZE;
        }
        tlb::flush_everywhere(&PreemptOff::enter());
        for run in numbers[..count].chunk_by(|&one, &next| one + 1 == next) {
            // SAFETY: they were this span's, and no TLB leads there now.
            frames::with(|frames| unsafe { frames.release(run[0]..run[0] + run.len()) });
        }
    }
}

/// A FIFO queue of spans, linked through their entries. A span is in one queue at most.
pub struct SpanQueue {
    /// The first and the last.
    ends: Option<(Span, Span)>,
    len: usize,
}

impl SpanQueue {
    pub const EMPTY: Self = Self { ends: None, len: 0 };

    pub fn span_count(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, span: Span) {
        self.ends.inspect(|(_, last)| last.entry().next.store(span.0, Relaxed));
        self.ends = Some((self.ends.map_or(span, |(first, _)| first), span));
        self.len += 1;
    }

    pub fn pop(&mut self) -> Option<Span> {
        let (first, last) = self.ends?;
        self.ends = (first != last).then(|| (Span(first.entry().next.load(Relaxed)), last));
        self.len -= 1;
        Some(first)
    }
}
