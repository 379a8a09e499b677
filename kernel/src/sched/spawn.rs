//! Creating goroutines.

use super::state::goroutine::{Body, Class, Goroutine};
use super::state::processor::Local;
use super::task::{self, JoinHandle};
use crate::memory::stack;
use alloc::boxed::Box;
use alloc::string::String;
use core::panic::Location;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// Ps take ids this many at a time.
const ID_BATCH: u64 = 64;
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Starts a goroutine that calls `work`. Dropping the handle detaches it.
///
/// ```
/// # use gokern::prelude::*;
/// let answer = go(|| 6 * 7);
/// assert_eq!(answer.join(), 42);
/// ```
#[inline]
#[track_caller]
pub fn go<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().go(work)
}

/// Settings for a new goroutine.
///
/// ```
/// let parser = gokern::Builder::new().name("parser").stack_limit(64 << 20).go(|| ());
/// parser.join();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    name: Option<Box<str>>,
    stack_limit: u32,
    class: Class,
    spawned_at: Option<&'static Location<'static>>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// The settings that [`go`] uses.
    #[inline]
    pub fn new() -> Self {
        Self {
            name: None,
            stack_limit: stack::DEFAULT_LIMIT as u32,
            class: Class::default(),
            spawned_at: None,
        }
    }

    /// Names the goroutine in crash reports.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into().into()), ..self }
    }

    /// Lets the stack grow to `bytes` instead of 2 MiB. Only what is touched costs
    /// memory. Limits under 16 KiB are raised to that.
    ///
    /// # Panics
    /// If `bytes` is more than 1 GiB.
    #[track_caller]
    pub fn stack_limit(self, bytes: usize) -> Self {
        assert!(bytes <= stack::MAX_LIMIT, "a stack limit of {bytes} bytes is more than 1 GiB");
        Self { stack_limit: bytes.max(stack::MIN_LIMIT) as u32, ..self }
    }

    /// Makes the goroutine urgent: whenever it becomes runnable, it takes a P from an
    /// ordinary goroutine at that one's next safe point. While it waits for a `Mutex` or
    /// an `RwLock`, the holder is urgent too.
    ///
    /// A P that has given urgent goroutines 90 ms, and ordinary ones less than a ninth
    /// as much, gives those that wait the next 10 ms.
    pub fn urgent(self) -> Self {
        Self { class: Class { is_urgent: true, ..self.class }, ..self }
    }

    /// Runs the goroutine only on P `p`. While `GOMAXPROCS` leaves that P out, it runs
    /// on `p % GOMAXPROCS`.
    ///
    /// # Panics
    /// If the machine has no such core.
    #[track_caller]
    pub fn pin(self, p: usize) -> Self {
        let cores = crate::cpu::online();
        assert!(p < cores, "cannot pin to P {p}: the cores are numbered 0 to {}", cores - 1);
        Self { class: Class { pin: Some(p as u8), ..self.class }, ..self }
    }

    /// Names a spawn site other than the caller.
    pub(crate) fn spawned_at(self, location: &'static Location<'static>) -> Self {
        Self { spawned_at: Some(location), ..self }
    }

    /// Starts a goroutine that calls `work`.
    #[inline]
    #[track_caller]
    pub fn go<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        // SAFETY: nothing is borrowed.
        unsafe { self.go_unchecked(work) }
    }

    /// # Safety
    /// What `work` borrows outlives the call, and what `T` borrows outlives the result.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn go_unchecked<T: Send, F: FnOnce() -> T + Send>(
        self,
        work: F,
    ) -> JoinHandle<T> {
        // SAFETY: the caller's promise.
        unsafe { task::start(self.descriptor(), work) }
    }

    /// Starts a goroutine with no handle, which saves two locked instructions.
    #[inline]
    #[track_caller]
    pub(crate) fn go_detached(self, work: impl FnOnce() + Send + 'static) {
        task::start_detached(self.descriptor(), work);
    }

    #[inline]
    #[track_caller]
    fn descriptor(self) -> impl FnOnce(Local<'_>, &'static Body) -> Goroutine {
        let spawned_at = self.spawned_at.unwrap_or(Location::caller());
        move |p, body| {
            Goroutine::new(new_id(p), body, self.name, self.stack_limit, self.class, spawned_at)
        }
    }
}

#[inline]
fn new_id(p: Local<'_>) -> u64 {
    let mut ids = p.private().ids.take();
    if ids.is_empty() {
        let first = NEXT_ID.fetch_add(ID_BATCH, Relaxed);
        ids = first..first + ID_BATCH;
    }
    p.private().ids.set(ids.start + 1..ids.end);
    ids.start
}
