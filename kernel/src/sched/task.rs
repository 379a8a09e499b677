//! A goroutine's closure and result, and waiting for that result.
//!
//! One allocation holds the descriptor, the result and the closure. The goroutine
//! and its handle each let go of it once, and the second frees it.

use super::observe::report;
use super::park;
use super::policy::packing;
use super::state::goroutine::{Body, Goroutine, Runnable, WaitReason};
use super::state::knobs;
use super::state::processor::Local;
use super::wake::ready::{self, Wakeup};
use crate::cpu::PreemptOff;
use crate::memory::heap;
use core::alloc::Layout;
use core::fmt;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Values of `Shared::joiner`. Any other is the token of a goroutine that waits.
const NOBODY: *mut Goroutine = ptr::null_mut();
const DETACHED: *mut Goroutine = ptr::without_provenance_mut(1);
const FINISHED: *mut Goroutine = ptr::without_provenance_mut(2);

/// The part that does not depend on the closure's type.
#[repr(C)]
struct Shared<T> {
    goroutine: Goroutine,
    joiner: AtomicPtr<Goroutine>,
    result: MaybeUninit<T>,
}

/// A handle points here. Leak detection takes a pointer to the descriptor itself for
/// the right to wake the goroutine, which a handle does not give.
const JOINER_OFFSET: usize = core::mem::offset_of!(Shared<()>, joiner);

#[repr(C)]
struct Task<T, F> {
    shared: Shared<T>,
    closure: F,
}

/// Makes `work` runnable, under the descriptor that `describe` gives for its body.
///
/// # Safety
/// What `work` borrows outlives the call, and what `T` borrows outlives the result.
#[inline]
pub(super) unsafe fn start<T>(
    describe: impl FnOnce(Local<'_>, &'static Body) -> Goroutine,
    work: impl FnOnce() -> T,
) -> JoinHandle<T> {
    // SAFETY: the caller's promise.
    JoinHandle(
        unsafe { launch(describe, work, NOBODY).byte_add(JOINER_OFFSET).cast() },
        PhantomData,
    )
}

/// [`start`], without a handle.
#[inline]
pub(super) fn start_detached(
    describe: impl FnOnce(Local<'_>, &'static Body) -> Goroutine,
    work: impl FnOnce() + 'static,
) {
    // SAFETY: nothing is borrowed.
    unsafe { launch(describe, work, DETACHED) };
}

/// # Safety
/// As for [`start`].
#[inline]
unsafe fn launch<T, F: FnOnce() -> T>(
    describe: impl FnOnce(Local<'_>, &'static Body) -> Goroutine,
    work: F,
    joiner: *mut Goroutine,
) -> NonNull<Shared<T>> {
    let body = const { &Body { run: run::<T, F>, layout: Layout::new::<Task<T, F>>() } };
    let off = PreemptOff::enter();
    let (task, off) = match heap::allocate_cached(body.layout, &off) {
        Some(task) => (task, off),
        None => allocate_slowly(body.layout, off),
    };
    let p = Local::of(&off);
    let goroutine = describe(p, body);
    p.counters.spawned.bump();
    if goroutine.class.is_urgent {
        knobs::URGENT_GOROUTINES.fetch_add(1, Relaxed);
    }
    let shared =
        Shared { goroutine, joiner: AtomicPtr::new(joiner), result: MaybeUninit::<T>::uninit() };
    // SAFETY: the block has the task's layout, and starts with a new descriptor.
    unsafe {
        task.cast().write(Task { shared, closure: work });
        ready::run_next(p, Runnable::from_raw(task.cast()));
    }
    task.cast()
}

/// Stacks can be packed only while preemption is on.
#[cold]
fn allocate_slowly(layout: Layout, off: PreemptOff) -> (NonNull<u8>, PreemptOff) {
    drop(off);
    let block = packing::allocate(layout);
    let block = block.unwrap_or_else(|| report::out_of_memory(layout.size(), "a goroutine"));
    (block, PreemptOff::enter())
}

/// # Safety
/// `goroutine` starts a `Task<T, F>`, is current, and has not run.
unsafe fn run<T, F: FnOnce() -> T>(goroutine: NonNull<Goroutine>, off: PreemptOff) -> PreemptOff {
    drop(off);
    let (task, shared) = (goroutine.cast::<Task<T, F>>().as_ptr(), goroutine.cast::<Shared<T>>());
    // SAFETY: the closure is taken once, and the handle leaves the result alone
    // until it sees `FINISHED`. After that store, the task is touched only if the
    // handle had let go.
    unsafe {
        run_closure(task);
        if goroutine.as_ref().class.is_urgent {
            knobs::URGENT_GOROUTINES.fetch_sub(1, Relaxed);
        }
        let joiner = &(*task).shared.joiner;
        if joiner.load(Acquire) != DETACHED {
            // Whoever sees `FINISHED` may free the descriptor, and must not count it.
            let off = leave();
            let p = Local::of(&off);
            match joiner.swap(FINISHED, AcqRel) {
                NOBODY => return off,
                DETACHED => {
                    // The handle went just now, so come back to drop the result.
                    p.counters.finished.take_back();
                    p.set_current(Runnable::from_raw(goroutine));
                }
                waiter => {
                    ready::hand_over(p, Runnable::from_raw(NonNull::new_unchecked(waiter)));
                    return off;
                }
            }
        }
        // A destructor may block, so it runs while this is still a goroutine.
        if core::mem::needs_drop::<T>() {
            drop_result(shared);
        }
        let off = leave();
        free(shared, &off);
        off
    }
}

/// Not inlined, or the program's frame would be set up while preemption is off.
///
/// # Safety
/// The closure is there to take, and the result's place is free.
#[inline(never)]
unsafe fn run_closure<T, F: FnOnce() -> T>(task: *mut Task<T, F>) {
    // SAFETY: the caller's promise.
    unsafe {
        let closure = (&raw mut (*task).closure).read();
        (&raw mut (*task).shared.result).write(MaybeUninit::new(closure()));
    }
}

/// Not inlined, for the same reason.
///
/// # Safety
/// The result is there, and nobody else will take it.
#[inline(never)]
unsafe fn drop_result<T>(shared: NonNull<Shared<T>>) {
    // SAFETY: the caller's promise.
    unsafe { (*shared.as_ptr()).result.assume_init_drop() };
}

#[inline]
fn leave() -> PreemptOff {
    let off = PreemptOff::enter();
    Local::of(&off).clear_current();
    Local::of(&off).counters.finished.bump();
    off
}

/// # Safety
/// Both sides have let go, and the result has been taken or dropped.
#[inline]
unsafe fn free<T>(shared: NonNull<Shared<T>>, off: &PreemptOff) {
    let goroutine = shared.cast::<Goroutine>();
    // SAFETY: the caller's promise; the body has the allocation's layout.
    unsafe {
        let layout = goroutine.as_ref().body.layout;
        goroutine.drop_in_place();
        heap::free(goroutine.cast(), layout, off);
    }
}

/// The right to a goroutine's result. Dropping it detaches the goroutine.
pub struct JoinHandle<T>(NonNull<AtomicPtr<Goroutine>>, PhantomData<T>);

// SAFETY: the handle only ever moves the result out.
unsafe impl<T: Send> Send for JoinHandle<T> {}
// SAFETY: a shared reference only reads an atomic and the id.
unsafe impl<T: Send> Sync for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    /// Waits for the goroutine to return, and gives its result.
    #[inline]
    pub fn join(self) -> T {
        if !self.is_finished() {
            drop(park::park(PreemptOff::enter(), WaitReason::Join, |Wakeup(waiter)| {
                let waiter = waiter.into_raw();
                if self.joiner().compare_exchange(NOBODY, waiter.as_ptr(), AcqRel, Acquire).is_err()
                {
                    // SAFETY: the token was not published after all.
                    Wakeup(unsafe { Runnable::from_raw(waiter) }).wake(&PreemptOff::enter());
                }
            }));
        }
        // SAFETY: the goroutine has finished, and the handle is not dropped.
        unsafe { ManuallyDrop::new(self).take_result() }
    }

    /// Whether [`Self::join`] would return at once.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.joiner().load(Acquire) == FINISHED
    }

    /// The goroutine's id, as in `runtime::goroutine_id`.
    pub fn id(&self) -> u64 {
        // SAFETY: the handle keeps the task alive, and the id never changes.
        unsafe { (*self.shared().as_ptr()).goroutine.id }
    }

    #[inline]
    fn joiner(&self) -> &AtomicPtr<Goroutine> {
        // SAFETY: the handle keeps the task alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn shared(&self) -> NonNull<Shared<T>> {
        // SAFETY: this undoes the step in `start`.
        unsafe { self.0.byte_sub(JOINER_OFFSET) }.cast()
    }

    /// # Safety
    /// The goroutine has finished, and the handle is not used again.
    #[inline]
    unsafe fn take_result(&self) -> T {
        // SAFETY: the goroutine wrote the result and let go.
        unsafe {
            let result = (*self.shared().as_ptr()).result.assume_init_read();
            free(self.shared(), &PreemptOff::enter());
            result
        }
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if self.joiner().swap(DETACHED, AcqRel) == FINISHED {
            // SAFETY: it has finished, and this is the handle's last use.
            drop(unsafe { self.take_result() });
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("id", &self.id()).finish_non_exhaustive()
    }
}
