//! A goroutine's descriptor, and the token that says who may run it next.

use super::read_locks::ReadLocks;
use crate::cpu::PreemptOff;
use crate::memory::stack::Stack;
use alloc::boxed::Box;
use core::alloc::Layout;
use core::cell::Cell;
use core::fmt;
use core::ops::Deref;
use core::panic::Location;
use core::ptr::NonNull;
use gokern_structures::list::{Links, List, Node};

/// Go's `g`. Its cells belong to the core that runs it, or else to its token's holder.
pub struct Goroutine {
    links: Links<Self>,
    /// Set by whoever first runs it.
    pub(in crate::sched) stack: Cell<Option<NonNull<Stack>>>,
    pub(in crate::sched) body: &'static Body,
    pub id: u64,
    pub spawned_at: &'static Location<'static>,
    pub name: Option<Box<str>>,
    pub(in crate::sched) stack_limit: u32,
    pub(in crate::sched) class: Class,
    pub read_locks: ReadLocks,
    /// Why it last stopped running. A dump, with every core held still, may change it.
    pub wait_reason: Cell<WaitReason>,
    pub on_panic: Cell<OnPanic>,
}

/// Which queues a goroutine waits in.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::sched) struct Class {
    pub is_urgent: bool,
    pub pin: Option<u8>,
}

/// What depends on the type of a goroutine's closure.
pub(in crate::sched) struct Body {
    /// Runs the closure with preemption on, then gives up the descriptor.
    pub run: unsafe fn(NonNull<Goroutine>, PreemptOff) -> PreemptOff,
    /// The allocation that starts with the descriptor.
    pub layout: Layout,
}

// SAFETY: always the one field.
unsafe impl Node for Goroutine {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

/// What a panic would do at this point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnPanic {
    Crash,
    /// Unwind to the innermost `recover`.
    Unwind,
    /// A panic is under way already.
    CrashAsNested,
}

/// What a parked goroutine waits for.
#[derive(Clone, Copy, Hash)]
pub enum WaitReason {
    Join,
    Scope,
    Sleep,
    Send,
    Receive,
    Select,
    EmptySelect,
    Mutex,
    ReadLock,
    WriteLock,
    Condvar,
    WaitGroup,
    Once,
    Semaphore,
    StopTheWorld,
    Yield,
    Preempted,
    /// A dump found it in a run queue.
    Woken,
    Input,
    Interrupt,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Join => "JoinHandle::join",
            Self::Scope => "end of scope",
            Self::Sleep => "sleep",
            Self::Send => "chan send",
            Self::Receive => "chan receive",
            Self::Select => "select",
            Self::EmptySelect => "select (no cases)",
            Self::Mutex => "Mutex::lock",
            Self::ReadLock => "RwLock::read",
            Self::WriteLock => "RwLock::write",
            Self::Condvar => "Condvar::wait",
            Self::WaitGroup => "WaitGroup::wait",
            Self::Once => "Once::call_once",
            Self::Semaphore => "Semaphore::acquire",
            Self::StopTheWorld => "stop_the_world",
            Self::Input => "input",
            Self::Interrupt => "Irq::wait",
            Self::Preempted => "preempted",
            Self::Woken => "woken",
            Self::Yield => "yield_now",
        })
    }
}

impl Goroutine {
    #[inline]
    pub(in crate::sched) fn new(
        id: u64,
        body: &'static Body,
        name: Option<Box<str>>,
        stack_limit: u32,
        class: Class,
        spawned_at: &'static Location<'static>,
    ) -> Self {
        Self {
            links: Links::default(),
            stack: Cell::new(None),
            class,
            read_locks: ReadLocks::default(),
            body,
            id,
            spawned_at,
            name,
            stack_limit,
            wait_reason: Cell::new(WaitReason::Yield),
            on_panic: Cell::new(OnPanic::Crash),
        }
    }

    /// Its stack, once it has started.
    #[inline]
    pub(in crate::sched) fn stack(&self) -> Option<&Stack> {
        // SAFETY: a stack is given back only after its goroutine has finished.
        self.stack.get().map(|stack| unsafe { stack.as_ref() })
    }
}

/// The sole right to run a goroutine next. It can exist a moment before the
/// goroutine has left its core.
#[must_use]
pub struct Runnable(NonNull<Goroutine>);

// SAFETY: goroutines move between cores by design, and the token is unique.
unsafe impl Send for Runnable {}

impl Runnable {
    /// # Safety
    /// The goroutine is new, or will not run on until this token is dispatched.
    /// It has no other token.
    #[inline]
    pub(in crate::sched) unsafe fn from_raw(goroutine: NonNull<Goroutine>) -> Self {
        Self(goroutine)
    }

    #[inline]
    pub(in crate::sched) fn into_raw(self) -> NonNull<Goroutine> {
        self.0
    }
}

impl Deref for Runnable {
    type Target = Goroutine;

    #[inline]
    fn deref(&self) -> &Goroutine {
        // SAFETY: a goroutine cannot finish without being run, which takes the token.
        unsafe { self.0.as_ref() }
    }
}

/// Goroutines in order, linked through their descriptors.
#[derive(Default)]
pub(in crate::sched) struct Queue(List<Goroutine>);

impl Queue {
    pub const fn new() -> Self {
        Self(List::new())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn push_back(&mut self, goroutine: Runnable) {
        // SAFETY: the token's holder owns the links, and the list now holds the token.
        unsafe { self.0.push_back(goroutine.0) };
    }

    pub fn iter(&self) -> impl Iterator<Item = &Goroutine> {
        // SAFETY: the list holds their tokens, so none can finish.
        self.0.iter().map(|goroutine| unsafe { goroutine.as_ref() })
    }

    pub fn push_front(&mut self, goroutine: Runnable) {
        // SAFETY: as in `push_back`.
        unsafe { self.0.push_front(goroutine.0) };
    }

    #[inline]
    pub fn pop_front(&mut self) -> Option<Runnable> {
        self.0.pop_front().map(Runnable)
    }
}
