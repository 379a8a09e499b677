//! How a goroutine sleeps until a socket may be ready.

use crate::channel::{Receiver, Sender, chan};
use crate::context::Context;
use crate::sched::lines;
use crate::select;
use crate::time::Instant;
use alloc::sync::Arc;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

/// Stands for one condition, such as "this stream can be read".
///
/// A ring wakes one sleeper, which rings again when it leaves. A ring that comes between
/// [`Self::enlist`] and [`Self::sleep`] is kept, so none is lost.
pub struct Bell {
    rings: (Sender<()>, Receiver<()>),
    sleepers: AtomicUsize,
}

impl Bell {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { rings: chan(1), sleepers: AtomicUsize::new(0) })
    }

    pub fn has_sleepers(&self) -> bool {
        self.sleepers.load(SeqCst) != 0
    }

    pub fn ring(&self) {
        if self.has_sleepers() {
            _ = self.rings.0.try_send(());
        }
    }

    /// Precedes [`Self::sleep`], under the lock that guards the condition.
    pub fn enlist(&self) {
        self.sleepers.fetch_add(1, SeqCst);
    }

    /// Waits for a ring, the end of `context` or `deadline`. It may also return early.
    pub fn sleep(&self, context: Option<&Context>, deadline: Option<Instant>) {
        let rings = &self.rings.1;
        lines::expecting(|| match (context, deadline) {
            (None, None) => _ = rings.recv(),
            (None, Some(deadline)) => _ = rings.recv_deadline(deadline),
            (Some(context), None) => select! {
                recv(rings) -> _ => {}
                recv(context.done()) -> _ => {}
            },
            (Some(context), Some(deadline)) => select! {
                recv(rings) -> _ => {}
                recv(context.done()) -> _ => {}
                default(deadline - Instant::now()) => {}
            },
        });
        self.sleepers.fetch_sub(1, SeqCst);
    }
}
