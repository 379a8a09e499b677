//! The tree of contexts that can be cancelled.
//!
//! A parent and its children hold each other until the child's whole subtree has
//! ended, so a second canceller finishes the first one's work before it returns.
//! A node that nothing can observe any more is ended there and then, so forgetting to
//! cancel leaks nothing. Nothing recurses, since a chain can be longer than a stack is deep.

use super::error::{Cause, ContextError};
use crate::channel::Receiver;
use crate::channel::shared::Feeder;
use crate::cpu::{PreemptOff, SpinLock};
use crate::instant::Instant;
use crate::machine::clock::Nanos;
use crate::sched::alarm::{Alarm, Ring};
use crate::sched::knobs;
use crate::sched::park::yield_now;
use crate::sched::spawn::Builder;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicUsize};
use slab::Slab;

pub type Shared = Arc<Alarm<Node>>;

pub struct Node {
    /// A [`ContextError`], or zero. Written once, under the lock.
    ending: AtomicU8,
    /// The handles and children. It is kept up only until the node ends.
    observers: AtomicUsize,
    pub deadline: Option<Instant>,
    /// Whether the deadline is its own, not an ancestor's.
    has_alarm: bool,
    has_parent: bool,
    /// Made under the lock.
    done: spin::Once<Receiver<()>>,
    links: SpinLock<Links>,
}

#[derive(Default)]
struct Links {
    /// With this node's key among the children.
    parent: Option<(Shared, usize)>,
    /// Boxed, since most nodes never have any.
    children: Option<Box<Slab<Shared>>>,
    cause: Option<Cause>,
}

impl Node {
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ending.load(Acquire) != 0
    }

    #[inline]
    pub fn ending(&self) -> Option<ContextError> {
        match self.ending.load(Acquire) {
            0 => None,
            ending if ending == ContextError::Canceled as u8 => Some(ContextError::Canceled),
            _ => Some(ContextError::DeadlineExceeded),
        }
    }

    pub fn given_cause(&self) -> Option<Cause> {
        self.links.lock().cause.clone()
    }

    /// The channel that closes at the end. The first call makes it, with `feeder`.
    pub fn done(&self, feeder: impl FnOnce() -> Box<dyn Feeder>) -> &Receiver<()> {
        self.done.get().unwrap_or_else(|| {
            let _links = self.links.lock();
            self.done.call_once(|| {
                let done = Receiver::unfed(0);
                if self.has_ended() {
                    done.channel().close();
                } else {
                    done.set_feeder(feeder());
                }
                done
            })
        })
    }

    #[inline]
    pub fn close_done(&self) {
        if let Some(done) = self.done.get() {
            done.channel().close();
        }
    }

    pub fn add_observer(&self) {
        self.observers.fetch_add(1, Relaxed);
    }

    /// Counts one observer fewer, and returns whether nothing can see the node now.
    #[inline]
    pub fn loses_last_observer(&self) -> bool {
        !self.has_ended() && self.observers.fetch_sub(1, SeqCst) == 1 && self.is_unobserved()
    }

    /// Whoever drops the last handle and whoever drops the last clone of `done` both ask.
    pub fn is_unobserved(&self) -> bool {
        self.observers.load(SeqCst) == 0 && !self.done.get().is_some_and(Receiver::has_clones)
    }
}

impl Ring for Node {
    /// Ending a node cancels its children's alarms, which cannot be done from here.
    fn ring(node: Shared, _: Nanos, _: &PreemptOff) {
        // An urgent goroutine may be what waits.
        let builder = if knobs::any_is_urgent() { Builder::new().urgent() } else { Builder::new() };
        builder.go_detached(move || {
            let has_children = mark_ended(&node, ContextError::DeadlineExceeded, &None);
            end_relatives(&node, has_children, || {
                // Nor must a large tree hold up other urgent goroutines.
                if knobs::any_is_urgent() {
                    yield_now();
                }
            });
        });
    }
}

/// A child of `parent`, for so many handles.
#[inline]
pub fn new(parent: Option<&Shared>, deadline: Option<Instant>, observers: usize) -> Shared {
    let inherited = parent.and_then(|parent| parent.deadline);
    let own = deadline.filter(|&own| inherited.is_none_or(|inherited| own < inherited));
    let node = Alarm::new(Node {
        ending: AtomicU8::new(0),
        observers: AtomicUsize::new(observers),
        deadline: own.or(inherited),
        has_alarm: own.is_some(),
        has_parent: parent.is_some(),
        done: spin::Once::new(),
        links: SpinLock::default(),
    });
    if let Some(own) = own {
        node.hold().set(own.deadline());
    }
    if let Some(parent) = parent {
        adopt(parent, &node);
    }
    node
}

fn adopt(parent: &Shared, child: &Shared) {
    let mut links = parent.links.lock();
    if let Some(error) = parent.ending() {
        let cause = links.cause.clone();
        drop(links);
        return end(child, error, cause);
    }
    // The one place that locks two: only its alarm knows of the child yet.
    let mut own = child.links.lock();
    if !child.has_ended() {
        parent.add_observer();
        let key = links.children.get_or_insert_default().insert(child.clone());
        own.parent = Some((parent.clone(), key));
    }
}

#[inline]
pub fn expire_if_due(node: &Shared) {
    if node.deadline.is_some_and(|deadline| !node.has_ended() && deadline <= Instant::now()) {
        end(node, ContextError::DeadlineExceeded, None);
    }
}

/// Ends `node` and its descendants, then any ancestors that only it could observe.
#[inline]
pub fn end(node: &Shared, error: ContextError, cause: Option<Cause>) {
    let has_children = mark_ended(node, error, &cause);
    if has_children || node.has_parent {
        end_relatives(node, has_children, || {});
    }
}

#[inline(never)]
fn end_relatives(node: &Shared, has_children: bool, between_nodes: fn()) {
    if has_children {
        end_descendants(node, between_nodes);
    }
    let mut unobserved = leave_parent(node);
    while let Some(ancestor) = unobserved {
        mark_ended(&ancestor, ContextError::Canceled, &None);
        unobserved = leave_parent(&ancestor);
    }
}

/// The first ending sticks. Returns whether the node has children.
#[inline]
fn mark_ended(node: &Shared, error: ContextError, cause: &Option<Cause>) -> bool {
    let mut links = node.links.lock();
    let is_first = !node.has_ended();
    let has_children = links.children.as_ref().is_some_and(|all| !all.is_empty());
    if is_first {
        links.cause.clone_from(cause);
        node.ending.store(error as u8, Release);
    }
    drop(links);
    node.close_done();
    if is_first && node.has_alarm {
        node.hold().cancel();
    }
    has_children
}

fn end_descendants(root: &Shared, between_nodes: fn()) {
    // Each node on the way down, with the keys of the children still to visit.
    let with_keys = |node: &Shared| {
        (node.clone(), 0..node.links.lock().children.as_deref().map_or(0, Slab::capacity))
    };
    let mut path = Vec::from([with_keys(root)]);
    while let Some((node, keys)) = path.last_mut() {
        let child_at = |key| {
            let links = node.links.lock();
            Some((links.children.as_ref()?.get(key)?.clone(), links.cause.clone()))
        };
        if let Some((child, cause)) = keys.find_map(child_at) {
            mark_ended(&child, node.ending().expect("it was marked on the way down"), &cause);
            path.push(with_keys(&child));
            between_nodes();
        } else if let Some((finished, _)) = path.pop().filter(|_| !path.is_empty()) {
            leave_parent(&finished);
        }
    }
}

/// Returns the parent, if nothing else observes it.
fn leave_parent(node: &Shared) -> Option<Shared> {
    let (parent, key) = node.links.lock().parent.take()?;
    // The caller's reference keeps this from being the last, under the lock.
    parent.links.lock().children.as_mut()?.remove(key);
    parent.loses_last_observer().then_some(parent)
}
