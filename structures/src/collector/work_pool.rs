//! The marker's pending work, in fixed-size buffers (Go's `workbuf` and `gcWork`).
//!
//! Invariant: each work item is in a buffer of the pool's `full` list, or in one that a
//! [`GcWork`] has borrowed. So no work exists exactly when [`WorkPool::is_drained`].

use core::mem::MaybeUninit;
use core::ops::DerefMut;

/// A stack of up to `N` work items.
pub struct WorkBuffer<T: 'static, const N: usize> {
    next: Option<&'static mut Self>,
    /// How many of `items` are initialized. While the buffer is borrowed, `GcWork::len` says so.
    len: usize,
    items: [MaybeUninit<T>; N],
}

impl<T, const N: usize> WorkBuffer<T, N> {
    /// An empty buffer.
    pub const EMPTY: Self =
        Self { next: None, len: 0, items: [const { MaybeUninit::uninit() }; N] };
}

struct WorkBufferList<T: 'static, const N: usize> {
    first: Option<&'static mut WorkBuffer<T, N>>,
    count: usize,
}

impl<T, const N: usize> WorkBufferList<T, N> {
    const EMPTY: Self = Self { first: None, count: 0 };

    fn push(&mut self, buffer: &'static mut WorkBuffer<T, N>) {
        buffer.next = self.first.take();
        (self.first, self.count) = (Some(buffer), self.count + 1);
    }

    fn pop(&mut self) -> Option<&'static mut WorkBuffer<T, N>> {
        let buffer = self.first.take()?;
        (self.first, self.count) = (buffer.next.take(), self.count - 1);
        Some(buffer)
    }
}

/// The buffers that no marker has borrowed. Its users share it under a lock.
pub struct WorkPool<T: 'static, const N: usize> {
    /// Each of these has at least one item.
    full: WorkBufferList<T, N>,
    empty: WorkBufferList<T, N>,
    borrowed_count: usize,
    allocate: fn() -> &'static mut WorkBuffer<T, N>,
}

impl<T: Copy, const N: usize> WorkPool<T, N> {
    /// A pool that calls `allocate` when it has no empty buffer.
    pub const fn new(allocate: fn() -> &'static mut WorkBuffer<T, N>) -> Self {
        let (full, empty) = (WorkBufferList::EMPTY, WorkBufferList::EMPTY);
        Self { full, empty, borrowed_count: 0, allocate }
    }

    /// Whether [`Self::borrow_work`] would return any item.
    pub fn has_work(&self) -> bool {
        self.full.count != 0
    }

    /// Whether no item is pending, and no marker can add one.
    pub fn is_drained(&self) -> bool {
        !self.has_work() && self.borrowed_count == 0
    }

    /// Adds one item, for a caller that has no buffer.
    pub fn push_item(&mut self, item: T) {
        let has_room = self.full.first.as_ref().is_some_and(|buffer| buffer.len < N);
        let buffer = has_room.then(|| self.full.pop()).flatten();
        let buffer = buffer.unwrap_or_else(|| self.take_empty());
        buffer.items[buffer.len].write(item);
        buffer.len += 1;
        self.full.push(buffer);
    }

    /// Lends a buffer, with pending items if there are any.
    pub fn borrow_work(&mut self) -> GcWork<T, N> {
        self.borrowed_count += 1;
        let buffer = self.full.pop().unwrap_or_else(|| self.take_empty());
        GcWork { len: buffer.len, buffer }
    }

    /// Takes back what [`Self::borrow_work`] lent.
    pub fn return_work(&mut self, GcWork { buffer, len }: GcWork<T, N>) {
        self.borrowed_count -= 1;
        buffer.len = len;
        if len == 0 { self.empty.push(buffer) } else { self.full.push(buffer) }
    }

    /// Removes an empty buffer for the caller to free, if there are more than `spare_count`.
    pub fn take_surplus(&mut self, spare_count: usize) -> Option<&'static mut WorkBuffer<T, N>> {
        (self.empty.count > spare_count).then(|| self.empty.pop())?
    }

    fn take_empty(&mut self) -> &'static mut WorkBuffer<T, N> {
        self.empty.pop().unwrap_or_else(self.allocate)
    }
}

/// One marker's borrowed buffer.
#[must_use = "marking cannot end until it is returned to the pool"]
pub struct GcWork<T: 'static, const N: usize> {
    buffer: &'static mut WorkBuffer<T, N>,
    /// How many items are initialized. It is kept here so that it can stay in a register.
    len: usize,
}

impl<T: Copy, const N: usize> GcWork<T, N> {
    /// How many items it has.
    #[inline(always)]
    pub fn item_count(&self) -> usize {
        self.len
    }

    /// Adds `item`. If the buffer is full, half of it first moves to the pool that `lock` gives.
    #[inline(always)]
    pub fn push<P: DerefMut<Target = WorkPool<T, N>>>(
        &mut self,
        item: T,
        lock: impl FnOnce() -> P,
    ) {
        if self.len >= N {
            self.share_half(lock);
        }
        self.buffer.items[self.len].write(item);
        self.len += 1;
    }

    /// Removes the newest item, if there is one and it satisfies `predicate`.
    #[inline(always)]
    pub fn pop_if(&mut self, predicate: impl FnOnce(&T) -> bool) -> Option<T> {
        let index = self.len.checked_sub(1)?;
        // SAFETY: `index` is below `len`, and that many items are initialized.
        let item = unsafe { self.buffer.items.get_unchecked(index).assume_init() };
        predicate(&item).then(|| self.len = index).map(|()| item)
    }

    /// Moves the older half of the items, if there are two, to the pool that `lock` gives.
    #[inline(always)]
    pub fn share_half<P: DerefMut<Target = WorkPool<T, N>>>(&mut self, lock: impl FnOnce() -> P) {
        // `self` does not escape, so its fields can stay in registers around the call.
        self.len = share_half(self.buffer, self.len, lock);
    }
}

/// Returns how many of the `len` items remain in `buffer`.
#[cold]
#[inline(never)]
fn share_half<T: Copy, const N: usize, P: DerefMut<Target = WorkPool<T, N>>>(
    buffer: &mut WorkBuffer<T, N>,
    len: usize,
    lock: impl FnOnce() -> P,
) -> usize {
    let shared_len = len / 2;
    if shared_len != 0 {
        let mut pool = lock();
        let shared = pool.take_empty();
        shared.len = shared_len;
        shared.items[..shared_len].copy_from_slice(&buffer.items[..shared_len]);
        pool.full.push(shared);
        buffer.items.copy_within(shared_len..len, 0);
    }
    len - shared_len
}
