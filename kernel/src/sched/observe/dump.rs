//! Every goroutine's state and calls, with those that are alike in one group.
//!
//! Gathering happens while the other cores are stopped, perhaps holding any lock, so
//! it waits for none and does not allocate. The result is a copy, and can be printed later.

use super::holder::{Holder, Obstacle};
use super::report::Description;
use crate::machine::backtrace::Calls;
use crate::machine::clock::{self, MILLISECOND, Nanos};
use crate::machine::text;
use crate::memory::stack::suspended::Suspended;
use crate::sched::state::global_queue::{GLOBAL, URGENT};
use crate::sched::state::goroutine::{Goroutine, WaitReason};
use crate::sched::state::processor;
use alloc::vec::Vec;
use arrayvec::ArrayString;
use core::fmt::{self, Display, Write};
use core::hash::{BuildHasher, Hash, Hasher};
use core::ops::RangeInclusive;
use core::panic::Location;
use foldhash::fast::FixedState;
use gokern_abi::recording::MAX_TEXT;
use spin::mutex::SpinMutex;

/// A dump describes this many groups besides the running goroutines, and counts the rest.
const MAX_GROUPS: usize = 100;

/// For the dump that ends the program, when the heap may be locked for good.
static RESERVE: SpinMutex<Option<Dump>> = SpinMutex::new(None);

pub struct Dump {
    /// Never grows past its capacity.
    groups: Vec<Group>,
    /// How many goroutines found no room in a group.
    left_out: usize,
}

struct Group {
    /// A hash of the state, the site and the calls.
    key: u64,
    count: usize,
    /// Of the member with the lowest id.
    id: u64,
    name: Option<ArrayString<MAX_TEXT>>,
    site: &'static Location<'static>,
    state: State,
    /// For how long its members have been in that state.
    ages: RangeInclusive<Nanos>,
    calls: Calls,
}

#[derive(Clone, Copy, Hash)]
enum State {
    Running { p: usize, obstacle: Obstacle },
    Suspended(WaitReason),
    NotStarted,
}

/// Sets aside what [`Dump::last`] needs.
pub fn reserve() {
    *RESERVE.lock() = Some(Dump::new());
}

impl Dump {
    pub fn new() -> Self {
        let running = crate::cpu::online();
        Self { groups: Vec::with_capacity(MAX_GROUPS + running), left_out: 0 }
    }

    /// An empty dump, made without allocating. Only the first has room for groups.
    pub fn last() -> Self {
        let reserved = RESERVE.try_lock().and_then(|mut reserve| reserve.take());
        reserved.unwrap_or(Self { groups: Vec::new(), left_out: 0 })
    }

    /// Adds the goroutines that `holders` run, and all that wait. [`Self::arrange`] follows.
    ///
    /// # Safety
    /// The other cores are stopped, each where its holder was seen.
    pub unsafe fn gather(&mut self, holders: impl Iterator<Item = Holder>) {
        let now = clock::now();
        for Holder { p, goroutine, tip, obstacle, since } in holders {
            // SAFETY: it is current on a core that has stopped.
            let goroutine = unsafe { goroutine.as_ref() };
            let state = State::Running { p, obstacle };
            self.add(goroutine, state, now.saturating_sub(since), Calls::interrupted(tip));
        }
        // SAFETY: the caller's promise.
        unsafe { self.gather_queued() };
        // SAFETY: the caller's promise.
        for stack in unsafe { Suspended::all() } {
            // SAFETY: a suspended goroutine cannot finish.
            let goroutine = unsafe { &*stack.owner.cast::<Goroutine>() };
            let age = now.saturating_sub(stack.frame().suspended_at);
            let calls = Calls::suspended(&stack);
            self.add(goroutine, State::Suspended(goroutine.wait_reason.get()), age, calls);
        }
    }

    /// Readies what was gathered for printing. It looks up symbols, which is too slow
    /// to do while other cores wait.
    pub fn arrange(&mut self) {
        self.merge();
        let is_running = |group: &Group| matches!(group.state, State::Running { .. });
        self.groups.sort_unstable_by_key(|group| (!is_running(group), group.id));
    }

    /// Joins the groups that would read alike: one line can be several calls in the code.
    fn merge(&mut self) {
        self.groups.iter_mut().for_each(|group| group.key = group.hash_of_text());
        self.groups.sort_unstable_by_key(|group| (group.key, group.id));
        self.groups.dedup_by(|later, first| {
            let is_alike = later.key == first.key;
            if is_alike {
                first.take_in(later.count, &later.ages);
            }
            is_alike
        });
    }

    /// Adds the goroutines that have no stack yet, and marks those that have been woken.
    ///
    /// # Safety
    /// The other cores are stopped.
    unsafe fn gather_queued(&mut self) {
        let mut visit = |goroutine: &Goroutine| match goroutine.wait_reason.get() {
            _ if goroutine.stack().is_none() => {
                self.add(goroutine, State::NotStarted, 0, Calls::default());
            }
            WaitReason::Preempted | WaitReason::Yield => {}
            _ => goroutine.wait_reason.set(WaitReason::Woken),
        };
        for p in processor::all() {
            // SAFETY: nobody can take a goroutine from the queue and finish it.
            p.queue.peek().for_each(|goroutine| visit(unsafe { goroutine.as_ref() }));
        }
        let lanes = processor::all().iter().flat_map(|p| [&p.pinned, &p.urgent]);
        lanes.chain([&GLOBAL, &URGENT]).for_each(|queue| queue.try_for_each(&mut visit));
    }

    fn add(&mut self, goroutine: &Goroutine, state: State, age: Nanos, calls: Calls) {
        let (id, site) = (goroutine.id, goroutine.spawned_at);
        let key = FixedState::default().hash_one((state, core::ptr::from_ref(site), &calls));
        let name = || goroutine.name.as_ref().map(text::clipped);
        if let Some(group) = self.groups.iter_mut().find(|group| group.key == key) {
            group.take_in(1, &(age..=age));
            if id < group.id {
                (group.id, group.name) = (id, name());
            }
        } else if self.groups.len() < self.groups.capacity() {
            let ages = age..=age;
            self.groups.push(Group { key, count: 1, id, name: name(), site, state, ages, calls });
        } else {
            self.left_out += 1;
        }
    }

    /// For a deadlock, in which it does not matter how long each has waited.
    pub fn without_ages(&self) -> impl Display {
        fmt::from_fn(|f| self.write(f, false))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, with_ages: bool) -> fmt::Result {
        self.groups.iter().try_for_each(|group| group.write(f, with_ages))?;
        match self.left_out {
            0 => Ok(()),
            rest => writeln!(f, "\n... and {rest} more goroutines, with other stacks"),
        }
    }
}

impl Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, true)
    }
}

impl Group {
    fn take_in(&mut self, count: usize, ages: &RangeInclusive<Nanos>) {
        self.count += count;
        self.ages = *self.ages.start().min(ages.start())..=*self.ages.end().max(ages.end());
    }

    fn hash_of_text(&self) -> u64 {
        struct Hashing<H>(H);

        impl<H: Hasher> Write for Hashing<H> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.write(text.as_bytes());
                Ok(())
            }
        }

        let mut hashing = Hashing(FixedState::default().build_hasher());
        _ = write!(hashing, "{}", self.calls.listing(false));
        (self.state, self.site).hash(&mut hashing.0);
        hashing.0.finish()
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, with_ages: bool) -> fmt::Result {
        let millis = [self.ages.start(), self.ages.end()].map(|age| age / MILLISECOND);
        let ages = fmt::from_fn(|f| match millis {
            _ if !with_ages => Ok(()),
            [least, most] if least == most => write!(f, ", {most} ms"),
            [least, most] => write!(f, ", {least} to {most} ms"),
        });
        let state = fmt::from_fn(|f| match self.state {
            State::Running { p, obstacle } => write!(f, "running on P {p}{ages}; {obstacle}"),
            State::NotStarted => write!(f, "runnable, not started"),
            State::Suspended(
                reason @ (WaitReason::Preempted | WaitReason::Yield | WaitReason::Woken),
            ) => write!(f, "runnable, {reason}{ages}"),
            State::Suspended(reason) => write!(f, "{reason}{ages}"),
        });
        Description {
            id: self.id,
            name: self.name.as_deref(),
            alike: self.count - 1,
            state: &state,
            calls: &self.calls.listing(false),
            site: self.site,
        }
        .fmt(f)
    }
}
