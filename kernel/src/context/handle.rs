//! The ways in which a program observes a node: handles, and clones of its `done` channel.

use super::error::{Cause, ContextError};
use super::node::{self, Node, Shared};
use crate::channel::Receiver;
use crate::channel::shared::Feeder;
use crate::instant::Instant;
use crate::sched::alarm::Alarm;
use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};

/// A program's reference to a node, which counts as an observer.
pub struct Handle(Shared);

impl Handle {
    /// Two handles to a new child of `parent`.
    #[inline]
    pub fn new_pair(parent: Option<&Self>, deadline: Option<Instant>) -> [Self; 2] {
        let node = node::new(parent.map(|parent| &parent.0), deadline, 2);
        [Self(node.clone()), Self(node)]
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.deadline
    }

    #[inline]
    pub fn cancel(&self, cause: Option<Cause>) {
        node::end(&self.0, ContextError::Canceled, cause);
    }

    #[inline]
    pub fn err(&self) -> Option<ContextError> {
        node::expire_if_due(&self.0);
        let error = self.0.ending()?;
        // Whoever ended it may not have got this far.
        self.0.close_done();
        Some(error)
    }

    pub fn cause(&self) -> Option<Cause> {
        let error = self.err()?;
        Some(self.0.given_cause().unwrap_or_else(|| Arc::new(error)))
    }

    pub fn done(&self) -> &Receiver<()> {
        self.0.done(|| Box::new(Arc::downgrade(&self.0)))
    }
}

impl Clone for Handle {
    fn clone(&self) -> Self {
        self.0.add_observer();
        Self(self.0.clone())
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        if !self.0.has_ended() {
            let_go(&self.0);
        }
    }
}

#[inline(never)]
fn let_go(node: &Shared) {
    if node.loses_last_observer() {
        node::end(node, ContextError::Canceled, None);
    }
}

impl Feeder for Weak<Alarm<Node>> {
    fn catch_up(&self) {
        if let Some(node) = self.upgrade() {
            node::expire_if_due(&node);
        }
    }

    fn on_receiver_gone(&self, _: usize) {
        if let Some(node) = self.upgrade().filter(|node| node.is_unobserved()) {
            node::end(&node, ContextError::Canceled, None);
        }
    }
}
