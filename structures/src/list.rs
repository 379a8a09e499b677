//! A doubly linked list whose links live in its nodes, so it never allocates.

use core::cell::Cell;
use core::ptr::NonNull;

/// A node's place in a list.
pub struct Links<T> {
    previous: Cell<Option<NonNull<T>>>,
    next: Cell<Option<NonNull<T>>>,
}

impl<T> Default for Links<T> {
    fn default() -> Self {
        Self { previous: Cell::new(None), next: Cell::new(None) }
    }
}

/// A type that can be in a [`List`].
///
/// # Safety
/// `links` always returns the same field of `self`.
pub unsafe trait Node: Sized {
    /// The node's links.
    fn links(&self) -> &Links<Self>;
}

/// Nodes in order. Invariant: each is alive, and its links are this list's alone.
pub struct List<T> {
    first: Option<NonNull<T>>,
    last: Option<NonNull<T>>,
}

// SAFETY: the list touches only links, which are its alone; reaching the rest of
// a node takes the caller's own `unsafe`.
unsafe impl<T> Send for List<T> {}

impl<T: Node> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Node> List<T> {
    /// An empty list.
    pub const fn new() -> Self {
        Self { first: None, last: None }
    }

    /// The first node.
    pub fn first(&self) -> Option<NonNull<T>> {
        self.first
    }

    /// Whether there are no nodes.
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// Whether there is more than one node.
    pub fn has_several(&self) -> bool {
        self.first != self.last
    }

    /// Appends `node`.
    ///
    /// # Safety
    /// `node` is in no list, and stays alive until it leaves this one.
    pub unsafe fn push_back(&mut self, node: NonNull<T>) {
        // SAFETY: `last` is a member, and the caller vouches for `node`.
        unsafe {
            self.join(self.last, Some(node));
            self.join(Some(node), None);
        }
    }

    /// Prepends `node`.
    ///
    /// # Safety
    /// As for [`Self::push_back`].
    pub unsafe fn push_front(&mut self, node: NonNull<T>) {
        // SAFETY: `first` is a member, and the caller vouches for `node`.
        unsafe {
            self.join(Some(node), self.first);
            self.join(None, Some(node));
        }
    }

    /// Removes and returns the first node.
    pub fn pop_front(&mut self) -> Option<NonNull<T>> {
        let node = self.first?;
        // SAFETY: `first` and its successor are members.
        unsafe { self.join(None, node.as_ref().links().next.take()) };
        Some(node)
    }

    /// Removes `node`, and returns whether it was in the list.
    ///
    /// # Safety
    /// `node` is alive, and in this list or none.
    pub unsafe fn remove(&mut self, node: NonNull<T>) -> bool {
        // SAFETY: the caller vouches for `node`, and its neighbours are members.
        unsafe {
            let links = node.as_ref().links();
            let is_member = links.previous.get().is_some() || self.first == Some(node);
            if is_member {
                self.join(links.previous.take(), links.next.take());
            }
            is_member
        }
    }

    /// The nodes, first to last.
    pub fn iter(&self) -> impl Iterator<Item = NonNull<T>> {
        // SAFETY: members are alive while the list is borrowed.
        core::iter::successors(self.first, |node| unsafe { node.as_ref() }.links().next.get())
    }

    /// Makes `right` follow `left`, where `None` is an end of the list.
    ///
    /// # Safety
    /// Both are alive.
    unsafe fn join(&mut self, left: Option<NonNull<T>>, right: Option<NonNull<T>>) {
        match left {
            // SAFETY: the caller's promise.
            Some(left) => unsafe { left.as_ref() }.links().next.set(right),
            None => self.first = right,
        }
        match right {
            // SAFETY: the caller's promise.
            Some(right) => unsafe { right.as_ref() }.links().previous.set(left),
            None => self.last = left,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    #[derive(Default)]
    struct Plain(Links<Plain>);

    // SAFETY: there is only one field.
    unsafe impl Node for Plain {
        fn links(&self) -> &Links<Self> {
            &self.0
        }
    }

    #[test]
    fn behaves_as_a_deque() {
        let mut random = fastrand::Rng::with_seed(3);
        let nodes: [Plain; 6] = Default::default();
        let (mut list, mut model) = (List::new(), VecDeque::new());
        for _ in 0..5000 {
            let node = NonNull::from(&nodes[random.usize(..nodes.len())]);
            let is_member = model.contains(&node);
            // SAFETY: `nodes` outlives the list, and only non-members are pushed.
            unsafe {
                match random.u8(..4) {
                    0 if !is_member => (list.push_back(node), model.push_back(node)).0,
                    1 if !is_member => (list.push_front(node), model.push_front(node)).0,
                    2 => assert_eq!(list.pop_front(), model.pop_front()),
                    _ => {
                        assert_eq!(list.remove(node), is_member);
                        model.retain(|&other| other != node);
                    }
                }
            }
            assert!(list.iter().eq(model.iter().copied()));
            assert_eq!(list.has_several(), model.len() > 1);
        }
    }
}
