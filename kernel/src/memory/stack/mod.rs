//! Goroutine stacks. Rust's cannot move, so each has a slot of addresses, and is
//! given frames from the top down as it grows.
//!
//! ```text
//! slot start   floor        committed  guard          top
//!     | unmapped | unmapped     |  margin  |  frames ...  | Stack | stagger |
//! ```
//!
//! Invariants: exactly the pages from `committed` to the header's are mapped, and
//! the guard of a running or suspended stack is [`Stack::guard`], poison aside.

pub mod packed;
pub mod pool;
mod slot;
pub mod suspended;

use super::{OutOfMemory, frames};
use crate::arch::context::{Context, Frame};
use crate::arch::paging::{self, PAGE_SIZE};
use crate::arch::stop::GUARD_MARGIN;
use crate::cpu::{SpinGuard, SpinLock};
use core::cell::Cell;
use core::ops::Deref;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use gokern_structures::list::{Links, Node};
use slot::Slot;

/// What a goroutine may use unless it asks.
pub const DEFAULT_LIMIT: usize = 2 << 20;
/// Smaller limits are raised to this.
pub const MIN_LIMIT: usize = 16 << 10;
/// The most that a goroutine may ask for.
pub const MAX_LIMIT: usize = 1 << 30;

/// Allowed beyond the limit, for the runtime's own frames.
const SLACK: usize = 2 * PAGE_SIZE;
/// Growth runs ahead of need by a quarter of the size, up to this.
const MAX_STEP: usize = 8 * PAGE_SIZE;

/// Frames in stacks and their page tables.
static FRAMES_USED: AtomicUsize = AtomicUsize::new(0);

/// The header at the top of a stack. Only the core that runs or keeps it uses its cells.
#[repr(align(16))]
pub struct Stack {
    committed: Cell<usize>,
    floor: Cell<usize>,
    /// Where it resumes. Null while it is idle, or a core is on it or has taken this.
    pub context: AtomicPtr<Frame>,
    /// The goroutine that runs here, or null.
    pub owner: Cell<*const ()>,
    links: Links<Stack>,
}

// SAFETY: always the one field.
unsafe impl Node for Stack {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

/// Why a stack could not grow.
pub enum GrowError {
    PastLimit,
    OutOfMemory,
}

impl Stack {
    /// The stack that `stack_pointer` is in, if that is a goroutine's.
    ///
    /// # Safety
    /// It is the stack pointer of code that runs on this core, or is suspended in
    /// the caller's keeping, for as long as the reference lives.
    pub unsafe fn containing<'a>(stack_pointer: usize) -> Option<&'a Self> {
        // SAFETY: a stack in use has its header.
        Slot::containing(stack_pointer).map(|slot| unsafe { slot.header().as_ref() })
    }

    /// Takes the sole right to resume the stack, if it is suspended. That unpacks it.
    #[inline]
    pub fn take_context(&self) -> Option<Context> {
        // SAFETY: only a switch or `put_context` stores a frame, and the swap takes it once.
        NonNull::new(self.context.swap(ptr::null_mut(), Acquire))
            .map(|frame| unsafe { Context::from_raw(frame) })
    }

    /// Lets any core take `context`, which is this stack's.
    #[inline]
    pub fn put_context(&self, context: Context) {
        self.context.store(context.frame(), Release);
    }

    fn saved_stack_pointer(&self) -> usize {
        self.context.load(Relaxed).addr()
    }

    /// What prologues compare with.
    #[inline]
    pub fn guard(&self) -> usize {
        self.committed.get() + GUARD_MARGIN
    }

    /// The lowest address that the limit allows.
    pub fn floor(&self) -> usize {
        self.floor.get()
    }

    /// Whether `address` is within this stack's limit.
    #[inline]
    pub fn holds(&self, address: usize) -> bool {
        (self.floor()..=self.top()).contains(&address)
    }

    /// Whether `address` is in this stack's slot, yet below what is mapped.
    pub fn is_beneath(&self, address: usize) -> bool {
        address < self.committed.get() && Slot::containing(address) == Some(self.slot())
    }

    /// Maps everything from `address` up. The caller then installs the new guard.
    #[inline]
    pub fn grow_to(&self, address: usize) -> Result<(), GrowError> {
        if address >= self.committed.get() { Ok(()) } else { self.map_down_to(address) }
    }

    #[inline(never)]
    fn map_down_to(&self, address: usize) -> Result<(), GrowError> {
        let committed = self.committed.get();
        if address < self.floor() {
            return Err(GrowError::PastLimit);
        }
        let ahead = committed - (self.size() / 4).min(MAX_STEP);
        let target = address.min(ahead).max(self.floor());
        let grown: Result<(), OutOfMemory> = commit(|frames| {
            while self.committed.get() > target {
                // SAFETY: pages below `committed` are unmapped, and in this slot.
                unsafe { frames.commit(self.committed.get() - PAGE_SIZE)? };
                self.committed.update(|committed| committed - PAGE_SIZE);
            }
            Ok(())
        });
        // Running ahead is optional.
        if grown.is_ok() || address >= self.committed.get() {
            Ok(())
        } else {
            Err(GrowError::OutOfMemory)
        }
    }

    /// How much is mapped below the header.
    #[inline]
    fn size(&self) -> usize {
        self.top() - self.committed.get()
    }

    #[inline]
    fn top(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    fn slot(&self) -> Slot {
        Slot::containing(self.top()).expect("headers lie in slots")
    }
}

/// The sole right to run on a stack or to give it back.
pub struct OwnedStack(NonNull<Stack>);

impl OwnedStack {
    /// Maps the first page of a free slot that can hold `limit`.
    fn create(limit: usize) -> Result<Self, OutOfMemory> {
        let slot = Slot::take(limit);
        let header = slot.header();
        let page = header.addr().get() & !(PAGE_SIZE - 1);
        let (committed, floor, owner) = (Cell::new(page), Cell::new(page), Cell::new(ptr::null()));
        let stack = Stack {
            committed,
            floor,
            context: AtomicPtr::default(),
            owner,
            links: Links::default(),
        };
        let map_with_header = |frames: &mut frames::Frames| {
            let frame = frames.take_highest()? * PAGE_SIZE;
            // SAFETY: the slot was free, so none of it is mapped. The header is written
            // first, for the packer. If mapping fails, nothing leads to the frame.
            unsafe {
                let at = paging::physical_to_pointer(frame + header.addr().get() % PAGE_SIZE);
                at.cast::<Stack>().copy_from_nonoverlapping(&raw const stack, 1);
                let mapped = frames.map(page, frame, paging::Use::Data);
                mapped.inspect_err(|_| frames.release(frame / PAGE_SIZE..frame / PAGE_SIZE + 1))
            }
        };
        super::reclaiming(|| commit(map_with_header))?;
        Ok(Self(header))
    }

    /// Gives up the right, in exchange for the address that frames start from.
    #[inline]
    pub fn into_top(self) -> NonNull<u8> {
        self.0.cast()
    }

    /// # Safety
    /// `top` came from [`Self::into_top`], and is used once.
    #[inline]
    pub unsafe fn from_top(top: NonNull<u8>) -> Self {
        Self(top.cast())
    }

    /// Whether it is small enough that the next goroutine would not pay for this
    /// one's depth, and in a slot of the common size.
    #[inline]
    pub fn is_reusable(&self) -> bool {
        self.size() <= MIN_LIMIT && Slot::is_standard(self.top())
    }

    /// Whether a reusable stack can hold `limit`.
    #[inline]
    pub fn reuse_suits(limit: usize) -> bool {
        limit <= slot::STANDARD_LIMIT
    }

    /// Gives the stack to `owner`, with a `limit` that it was taken for or suits.
    #[inline]
    pub fn assign(&self, owner: *const (), limit: usize) {
        self.owner.set(owner);
        self.floor.set((self.top() - limit - SLACK) & !(PAGE_SIZE - 1));
    }
}

impl Deref for OwnedStack {
    type Target = Stack;

    #[inline]
    fn deref(&self) -> &Stack {
        // SAFETY: the header is mapped until the pool consumes `self`.
        unsafe { self.0.as_ref() }
    }
}

/// Held to unmap, pack or unpack a stack, or to touch one that is not the caller's.
fn layout_lock() -> SpinGuard<'static, ()> {
    static LOCK: SpinLock<()> = SpinLock::new(());
    LOCK.lock()
}

/// Runs `work`, and counts the frames that it takes as the stacks'.
fn commit<T>(work: impl FnOnce(&mut frames::Frames) -> T) -> T {
    frames::with(|frames| {
        let before = frames.free();
        let result = work(frames);
        FRAMES_USED.fetch_add(before - frames.free(), Relaxed);
        result
    })
}

/// The bytes in stacks and their page tables, idle ones included.
pub fn bytes_used() -> usize {
    FRAMES_USED.load(Relaxed) * PAGE_SIZE
}
