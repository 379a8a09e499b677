//! How the collector sees through a `GcMutex`, whose guard can move `Gc`s unobserved.
//!
//! Every `Gc` in a mutex keeps its root slot. Before marking begins, the collector locks each dirty
//! mutex and links those slots into the mutex's edge list. A linked slot is not a root: the marker
//! reaches it only from the object that holds the mutex, and needs no lock to do so.
//!
//! ```text
//!             Gc::new            the list is recorded
//! unmanaged ----------> dirty  ----------------------> clean
//!                              <----------------------
//!                                        lock
//! ```
//!
//! Invariants:
//! 1. A clean mutex's list has exactly the slots of the `Gc`s in it.
//! 2. A dirty mutex's list can be stale, so the mutex holds a root for its own object. Whatever the
//!    list names is then marked, wherever its `Gc`s have gone.
//! 3. Lists of live mutexes change only in [`EdgeListUpdate::run`], while marking is off.
//!
//! So `lock` takes constant time: at most it adds a root and pushes the mutex on a dirty stack.

use super::barrier::Reference;
use super::handle::Handle;
use super::roots;
use crate::arch::core_local;
use crate::cpu;
use crate::sync::raw_mutex::RawMutex;
use core::cell::Cell;
use core::num::NonZeroU32;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use gokern_abi::MAX_CORES;
use gokern_structures::collector::RootSlot;

/// Ends an edge list. It is an index in span 0, which no slot has.
pub const END_OF_LIST: u32 = 1;

/// Calls [`MutexHeader::link_slot`] for each `Gc` in the data. Returns whether it linked them all.
pub type Recorder = unsafe fn(header: &MutexHeader, data: *const ()) -> bool;

/// Each core pushes on its own stack of dirty mutexes, to avoid contention.
#[repr(align(128))]
struct DirtyStack(AtomicPtr<MutexHeader>);

#[unsafe(link_section = ".bss.gokern.unscanned")]
static DIRTY_STACKS: [DirtyStack; MAX_CORES] =
    [const { DirtyStack(AtomicPtr::new(ptr::null_mut())) }; _];

/// The part of a `GcMutex` that does not depend on its data's type.
pub struct MutexHeader {
    pub lock: RawMutex,
    /// The index of the first slot in the edge list.
    first_edge: AtomicU32,
    /// Whether the program has locked it since the collector last examined it.
    was_locked: AtomicBool,
    /// Whether the collector has examined it before. Only the collector uses it.
    is_old: Cell<bool>,
    /// Guarded by `lock`.
    is_clean: Cell<bool>,
    /// The root of invariant 2. Guarded by `lock`.
    owner_root: Cell<Option<Handle>>,
    /// `None` while it is unmanaged. It is set once, under exclusive access.
    registration: Cell<Option<Registration>>,
    /// Belongs to the [`MutexStack`] or dirty stack that it is in.
    next_dirty: Cell<*mut Self>,
}

#[derive(Clone, Copy)]
pub struct Registration {
    /// The object that holds the mutex, directly or through a `Box` or a collection.
    pub owner: Reference,
    pub data: *const (),
    pub record: Recorder,
}

// SAFETY: a mutex that can be moved or dropped is unmanaged or dead, so nothing points at it.
unsafe impl Send for MutexHeader {}

impl MutexHeader {
    pub const fn new() -> Self {
        Self {
            lock: RawMutex::new(),
            first_edge: AtomicU32::new(END_OF_LIST),
            was_locked: AtomicBool::new(false),
            is_old: Cell::new(false),
            is_clean: Cell::new(false),
            owner_root: Cell::new(None),
            registration: Cell::new(None),
            next_dirty: Cell::new(ptr::null_mut()),
        }
    }

    /// Makes an unmanaged mutex dirty.
    ///
    /// # Safety
    /// Only the caller and markers have access to it. It stays at this address until its owner,
    /// which is reachable now, is dead. `record` suits `data`.
    #[inline]
    pub unsafe fn register(&self, registration: Registration) {
        self.registration.set(Some(registration));
        // SAFETY: the caller's promise.
        unsafe { self.set_dirty() };
    }

    /// # Safety
    /// The caller has just taken `lock`, and has yet to access the data.
    #[inline]
    pub unsafe fn record_access(&self) {
        self.was_locked.store(true, Relaxed);
        if self.is_clean.get() {
            // SAFETY: the caller holds the lock, and borrows the mutex from its owner.
            unsafe { self.set_dirty() };
        }
    }

    /// # Safety
    /// The caller has exclusive access, the mutex is in no stack, and its owner is reachable.
    #[cold]
    unsafe fn set_dirty(&self) {
        let owner = self.registration.get().expect("only a registered mutex can be dirty").owner;
        // SAFETY: the caller's promise.
        self.owner_root.set(Some(unsafe { Handle::new(owner) }));
        self.is_clean.set(false);
        self.push_dirty();
    }

    fn push_dirty(&self) {
        DIRTY_STACKS[core_local::id()].0.update(Release, Relaxed, |first| {
            self.next_dirty.set(first);
            ptr::from_ref(self).cast_mut()
        });
    }

    /// The index of the first slot in the edge list, or [`END_OF_LIST`].
    #[inline]
    pub fn get_first_edge(&self) -> u32 {
        self.first_edge.load(Relaxed)
    }

    /// Adds slot `index` to the edge list. Returns `false` if it is in the stale list of another
    /// mutex, from which its `Gc` was moved after this update unlinked the dirty ones.
    ///
    /// # Safety
    /// The caller is this mutex's [`Recorder`], and a `Gc` in the data owns the slot.
    #[inline]
    pub unsafe fn link_slot(&self, index: u32) -> bool {
        // SAFETY: the slot is taken, and `first_edge` is a slot's index or `END_OF_LIST`.
        let is_linked = unsafe {
            roots::get_slot(index).try_link(NonZeroU32::new_unchecked(self.get_first_edge()))
        };
        if is_linked {
            self.first_edge.store(index, Relaxed);
        }
        is_linked
    }

    /// Removes up to `max_count` slots from the edge list with `unlink`, and returns how many.
    fn unlink_slots(&self, max_count: usize, unlink: impl Fn(&RootSlot) -> u32) -> usize {
        let (mut index, mut count) = (self.get_first_edge(), 0);
        while index != END_OF_LIST && count < max_count {
            // SAFETY: the slot is linked.
            (index, count) = (unlink(unsafe { roots::get_slot(index) }), count + 1);
        }
        self.first_edge.store(index, Relaxed);
        count
    }

    /// Tries to make a dirty mutex with an empty list clean. A mutex that is locked, or that gets a
    /// waiter meanwhile, is in use, so nothing is lost by leaving its contents as roots.
    fn try_clean(&self) -> bool {
        if !self.lock.try_lock() {
            return false;
        }
        let Registration { data, record, .. } = self.registration.get().expect("it is dirty");
        // SAFETY: `register` was given a `record` that suits `data`, and we hold the lock.
        unsafe {
            let is_complete = record(self, data);
            self.is_clean.set(is_complete);
            // The object cannot be freed before the unlock: no marking begins during an update.
            drop(is_complete.then(|| self.owner_root.take()));
            self.lock.unlock();
            is_complete
        }
    }
}

/// A mutex with an edge list is dropped only when it is dead, and so clean. This runs before its
/// data is dropped, so that the barrier does not shade the objects that died with it.
impl Drop for MutexHeader {
    #[inline]
    fn drop(&mut self) {
        self.unlink_slots(usize::MAX, RootSlot::unlink_dead);
    }
}

/// Dirty mutexes that the collector has taken from the dirty stacks.
struct MutexStack(*mut MutexHeader);

impl MutexStack {
    fn peek(&self) -> Option<&'static MutexHeader> {
        // SAFETY: by invariant 2 a dirty mutex is alive. It stays so until marking next begins.
        NonNull::new(self.0).map(|header| unsafe { header.as_ref() })
    }

    fn pop(&mut self) -> Option<&'static MutexHeader> {
        self.peek().inspect(|header| self.0 = header.next_dirty.get())
    }

    fn push(&mut self, header: &MutexHeader) {
        header.next_dirty.set(core::mem::replace(&mut self.0, ptr::from_ref(header).cast_mut()));
    }
}

/// One pass over the dirty mutexes. It first empties all their lists, since a `Gc` may have moved
/// from one to another, and then records new ones.
pub struct EdgeListUpdate {
    /// The core whose dirty stack is taken next.
    next_core: usize,
    to_unlink: MutexStack,
    to_record: MutexStack,
}

// SAFETY: the mutexes in its stacks are accessed as their fields' comments say.
unsafe impl Send for EdgeListUpdate {}

impl EdgeListUpdate {
    pub const NEW: Self = Self {
        next_core: 0,
        to_unlink: MutexStack(ptr::null_mut()),
        to_record: MutexStack(ptr::null_mut()),
    };

    pub fn has_begun(&self) -> bool {
        self.next_core != 0
    }

    /// Handles about `max_count` mutexes and slots. Returns `true` when the pass is complete, and
    /// the next call then begins another.
    ///
    /// Unless `is_exhaustive`, it skips a mutex that is old and was locked since the last pass.
    /// That one is probably alive, and if it is not, the next pass records it.
    ///
    /// # Safety
    /// Marking is off, and does not begin during the call. No other update exists.
    pub unsafe fn run(&mut self, max_count: usize, is_exhaustive: bool) -> bool {
        let mut count = 0;
        while count < max_count {
            if let Some(header) = self.to_unlink.peek() {
                count += header.unlink_slots(max_count - count, RootSlot::unlink);
                if header.get_first_edge() == END_OF_LIST {
                    self.to_unlink.pop();
                    self.to_record.push(header);
                }
            } else if self.next_core < cpu::online() {
                self.to_unlink.0 = DIRTY_STACKS[self.next_core].0.swap(ptr::null_mut(), Acquire);
                self.next_core += 1;
            } else if let Some(header) = self.to_record.pop() {
                let is_busy = header.was_locked.swap(false, Relaxed) & header.is_old.replace(true);
                if is_busy && !is_exhaustive || !header.try_clean() {
                    header.push_dirty();
                }
            } else {
                self.next_core = 0;
                return true;
            }
            count += 1;
        }
        false
    }
}
