//! The conservative trace of a stopped world.
//!
//! Pointers that are known to wake nobody are left out, or little would ever be found:
//! - those into a descriptor and not at its start, as a `JoinHandle` and a lock's owner are;
//! - those that a switch left in the registers of a parked goroutine;
//! - those on a parked stack to a goroutine that waits for a channel, whose queues are on the
//!   heap. A lock's queue can be on a stack.

use super::address_set::{AddressSet, HashMap};
use super::pieces::ByteSet;
use super::scan;
use crate::arch::context::Frame;
use crate::arch::{stop, vector_state};
use crate::cpu::PreemptOff;
use crate::memory::collector_hooks;
use crate::memory::heap::walker::{self, HeapWalker};
use crate::memory::stack::suspended::Suspended;
use crate::sched::goroutine::{Goroutine, WaitReason};
use crate::sched::stopped_world::StoppedWorld;
use alloc::vec::Vec;
use core::ops::Range;
use foldhash::fast::FixedState;

/// The tables start as large blocks, so that they stock no cache with blocks that would look live.
const INITIAL_CAPACITY: usize = 1024;

unsafe extern "C" {
    safe static __statics_start: [u8; 0];
    safe static __unscanned_start: [u8; 0];
    safe static __unscanned_end: [u8; 0];
    safe static __statics_end: [u8; 0];
}

/// The stacks of the blocked goroutines that nothing able to run can reach. The caller's own frames
/// begin at `stack_pointer`.
pub fn find_unreachable<'a>(
    off: &'a PreemptOff,
    world: &'a StoppedWorld<'a>,
    stack_pointer: usize,
) -> impl Iterator<Item = Suspended> {
    world.clear_stale_pointers();
    let mut search = Search {
        world,
        // SAFETY: `world` shows that the world is stopped, and no call of the walker allocates.
        heap: unsafe { HeapWalker::take(off) },
        blocked: HashMap::with_capacity_and_hasher(INITIAL_CAPACITY, FixedState::default()),
        visited: AddressSet::with_capacity(INITIAL_CAPACITY),
        pending: Vec::with_capacity(INITIAL_CAPACITY),
        pending_frames: Vec::with_capacity(INITIAL_CAPACITY),
        live_stacks: Vec::with_capacity(INITIAL_CAPACITY),
    };
    search.add_roots(stack_pointer);
    while search.trace() && search.add_blocks_in_pieces() {}
    world.list_suspended().filter(move |stack| search.blocked.contains_key(&!stack.owner.addr()))
}

/// Where the queue can be in which a blocked goroutine waits.
#[derive(Clone, Copy, PartialEq, Eq)]
enum QueueLocation {
    Heap,
    Anywhere,
}

/// `None` for a goroutine that runs again without another's help.
fn get_queue_location(goroutine: &Goroutine) -> Option<QueueLocation> {
    use WaitReason::*;
    match goroutine.wait_reason.get() {
        Send | Receive | Select | EmptySelect | Join => Some(QueueLocation::Heap),
        Mutex | ReadLock | WriteLock | Condvar | Once | Semaphore | WaitGroup | Scope => {
            Some(QueueLocation::Anywhere)
        }
        _ => None,
    }
}

/// What kind of memory is being scanned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// The frames of a goroutine that is not in the middle of waking another.
    ParkedFrames,
    /// What such a goroutine's last switch saved.
    ParkedRegisters,
    Other,
}

/// The stack of a goroutine that can run.
struct LiveStack {
    /// Where its registers and frames can be read.
    contents: Range<usize>,
    save_area: Option<usize>,
}

struct Search<'a> {
    world: &'a StoppedWorld<'a>,
    heap: HeapWalker<'a>,
    /// The blocked goroutines not yet reached: for each descriptor, its queue and its stack's top.
    /// Addresses are inverted, so that a stale pointer to this table reaches nothing.
    blocked: HashMap<usize, (QueueLocation, usize)>,
    /// The start of each block that has been reached, and the top of each stack. It also has the
    /// blocked descriptors, so that other blocks need no look-up in `blocked`.
    visited: AddressSet,
    /// Reached, but not yet scanned.
    pending: Vec<Range<usize>>,
    pending_frames: Vec<(Range<usize>, Source)>,
    /// Reached, but not yet examined for pointers in pieces.
    live_stacks: Vec<LiveStack>,
}

impl Search<'_> {
    fn add_roots(&mut self, stack_pointer: usize) {
        let world = self.world;
        for stack in world.list_suspended() {
            if let Some(location) = get_queue_location(world.get_owner(&stack)) {
                self.blocked.insert(!stack.owner.addr(), (location, !stack.live.end));
                self.visited.insert(stack.owner.addr());
            }
        }
        let get_address = |symbol: &[u8; 0]| symbol.as_ptr().expose_provenance();
        // The collector knows which objects are alive, but not which goroutine has their roots.
        collector_hooks::get()
            .inspect(|hooks| (hooks.for_each_object)(&mut |it| self.pending.push(it)));
        self.pending.push(get_address(&__statics_start)..get_address(&__unscanned_start));
        self.pending.push(get_address(&__unscanned_end)..get_address(&__statics_end));
        for (goroutine, frames) in world.list_running() {
            let is_caller = frames.start == stack_pointer;
            // SAFETY: every other goroutine that keeps its P has stopped, and pushed a frame.
            let frame =
                (!is_caller).then(|| unsafe { &*core::ptr::with_exposed_provenance(frames.start) });
            self.add_descriptor(goroutine);
            self.live_stacks.push(LiveStack {
                contents: frames.clone(),
                save_area: frame.and_then(stop::get_save_area),
            });
            self.scan_range(frames, if is_caller { Source::ParkedFrames } else { Source::Other });
        }
        for stack in world.list_suspended() {
            if get_queue_location(world.get_owner(&stack)).is_none() {
                self.add_goroutine(&stack);
            }
        }
    }

    /// Scans what is pending. Returns whether any goroutine is still unreached.
    #[inline(never)]
    fn trace(&mut self) -> bool {
        while !self.blocked.is_empty() {
            if let Some(range) = self.pending.pop() {
                self.scan_range(range, Source::Other);
            } else if let Some((range, source)) = self.pending_frames.pop() {
                self.scan_range(range, source);
            } else {
                return true;
            }
        }
        false
    }

    /// Adds the blocks whose addresses the new live stacks could hold in pieces, and returns whether
    /// there were any.
    fn add_blocks_in_pieces(&mut self) -> bool {
        let mut byte_sets = hashbrown::HashSet::with_hasher(FixedState::default());
        for LiveStack { contents, save_area } in self.live_stacks.drain(..) {
            let mut bytes = ByteSet::default();
            if save_area.is_some() {
                // SAFETY: a goroutine with a save area has pushed all its registers.
                unsafe {
                    bytes.add_partial_pointers(
                        contents.start..contents.start + stop::SAVED_REGISTERS_SIZE,
                    )
                };
            }
            for range in
                [contents].into_iter().chain(save_area.map(vector_state::get_register_range))
            {
                // SAFETY: frames and save areas are mapped and aligned.
                unsafe { bytes.add_range(range) };
            }
            byte_sets.extend(bytes.can_form_addresses().then_some(bytes));
        }
        // The walker's callback cannot allocate, so the blocks that do not fit wait for another walk.
        let mut is_full = !byte_sets.is_empty();
        while core::mem::take(&mut is_full) {
            self.pending.reserve(self.pending.len().max(INITIAL_CAPACITY));
            let already_added = self.pending.len();
            let may_overlap = |span: Range<usize>| {
                byte_sets.iter().any(|bytes| {
                    bytes.can_form_near(span.start) || bytes.can_form_near(span.end - 1)
                })
            };
            self.heap.for_each_block(may_overlap, |block| {
                if byte_sets.iter().any(|bytes| bytes.can_form(block.start))
                    && !self.visited.contains(block.start)
                {
                    is_full = self.pending.len() == self.pending.capacity();
                    self.pending.extend((!is_full).then_some(block));
                }
            });
            self.pending[already_added..]
                .iter()
                .for_each(|block| _ = self.visited.insert(block.start));
        }
        !self.pending.is_empty()
    }

    fn add_descriptor(&mut self, goroutine: &Goroutine) {
        let block = self.heap.block_around(core::ptr::from_ref(goroutine).addr());
        let block = block.expect("descriptors are on the heap");
        self.visited.insert(block.start);
        self.pending.push(block);
    }

    #[cold]
    fn add_goroutine(&mut self, stack: &Suspended) {
        if !self.visited.insert(stack.live.end) {
            return;
        }
        let (goroutine, contents) = (self.world.get_owner(stack), stack.contents());
        self.blocked.remove(&!stack.owner.addr());
        self.add_descriptor(goroutine);
        self.live_stacks.push(LiveStack {
            contents: contents.clone(),
            save_area: stop::get_save_area(stack.frame()),
        });
        if matches!(goroutine.wait_reason.get(), WaitReason::Preempted) {
            self.pending.push(contents);
        } else {
            let frames_start = contents.start + size_of::<Frame>();
            self.pending_frames.push((contents.start..frames_start, Source::ParkedRegisters));
            self.pending_frames.push((frames_start..contents.end, Source::ParkedFrames));
        }
    }

    /// A stale pointer can lead to one of this search's own tables, which may since have grown and
    /// been unmapped. So each part is read only after a check, and before anything is allocated.
    #[inline(always)]
    fn scan_range(&mut self, range: Range<usize>, source: Source) {
        let (mut rest, mut pointers) = (Some(range), scan::Pointers::new());
        while let Some(range) = rest.filter(walker::is_still_mapped) {
            // SAFETY: the range is statics, frames, collected objects or a mapped block of the heap.
            rest = unsafe { scan::find_pointers(range, &mut pointers) };
            for &word in &pointers {
                self.follow_pointer(word, source);
            }
            pointers.clear();
        }
    }

    #[inline(always)]
    fn follow_pointer(&mut self, word: usize, source: Source) {
        match self.heap.block_around(word) {
            Some(block) => self.add_block(block, word, source),
            None => self.follow_other_pointer(word, source),
        }
    }

    #[inline(always)]
    fn add_block(&mut self, block: Range<usize>, word: usize, source: Source) {
        if self.visited.insert(block.start) {
            self.pending.push(block);
        } else if word == block.start && source != Source::ParkedRegisters {
            self.follow_wakeup(word, source);
        }
    }

    /// `word` may be the address of a blocked goroutine's descriptor.
    fn follow_wakeup(&mut self, word: usize, source: Source) {
        if let Some(&(location, stack_top)) = self.blocked.get(&!word)
            && (source == Source::Other || location == QueueLocation::Anywhere)
        {
            self.world.find_suspended(!stack_top).inspect(|stack| self.add_goroutine(stack));
        }
    }

    /// `word` is in no block of the heap.
    #[inline(never)]
    fn follow_other_pointer(&mut self, word: usize, source: Source) {
        if let Some(stack) = self.world.find_suspended(word) {
            // Something is borrowed from it. Both ends hold only what switching needs.
            let Range { start, end } = stack.live;
            if (start + size_of::<Frame>()..end - size_of::<Frame>()).contains(&word) {
                self.add_goroutine(&stack);
            }
        } else if let Some(block) = self.heap.block_around(word.wrapping_sub(1)) {
            // It is just past the end of the block.
            self.add_block(block, word, source);
        }
    }
}
