//! A queue of runnable goroutines that any core can use, and look at without its lock.

use super::goroutine::{Goroutine, Queue, Runnable};
use crate::cpu::SpinLock;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

pub struct SharedQueue {
    queue: SpinLock<Queue>,
    /// Written last under the lock, so that whoever finds this queue empty also sees
    /// where its goroutines went.
    len: AtomicUsize,
}

impl SharedQueue {
    pub const fn new() -> Self {
        Self { queue: SpinLock::new(Queue::new()), len: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len.load(Acquire) == 0
    }

    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// Visits each goroutine, unless the queue is locked.
    pub fn try_for_each(&self, visit: impl FnMut(&Goroutine)) {
        if let Some(queue) = self.queue.try_lock() {
            queue.iter().for_each(visit);
        }
    }

    pub fn extend(&self, goroutines: impl IntoIterator<Item = Runnable>) {
        self.change(|queue, len| {
            *len += goroutines.into_iter().map(|next| queue.push_back(next)).count()
        });
    }

    pub fn push_back(&self, goroutine: Runnable) {
        self.change(|queue, len| {
            queue.push_back(goroutine);
            *len += 1;
        });
    }

    pub fn push_front(&self, goroutine: Runnable) {
        self.change(|queue, len| {
            queue.push_front(goroutine);
            *len += 1;
        });
    }

    #[inline]
    pub fn pop(&self) -> Option<Runnable> {
        self.take(|_| 0, |_| unreachable!("only one is taken"))
    }

    /// Returns the first goroutine. Of those behind it, `more` is told how many there are,
    /// and says how many go to `receive`.
    #[inline]
    pub fn take(
        &self,
        more: impl FnOnce(usize) -> usize,
        mut receive: impl FnMut(Runnable),
    ) -> Option<Runnable> {
        if self.is_empty() {
            return None;
        }
        self.change(|queue, len| {
            let first = queue.pop_front()?;
            *len -= 1;
            for next in (0..more(*len)).map_while(|_| queue.pop_front()) {
                *len -= 1;
                receive(next);
            }
            Some(first)
        })
    }

    /// Takes out every goroutine that is `wanted`. The lock is free again by the first.
    pub fn extract(&self, wanted: impl Fn(&Goroutine) -> bool) -> impl Iterator<Item = Runnable> {
        let mut found = Queue::new();
        self.change(|queue, len| {
            for _ in 0..*len {
                let next = queue.pop_front().expect("the length is right");
                let is_wanted = wanted(&next);
                *len -= usize::from(is_wanted);
                if is_wanted { found.push_back(next) } else { queue.push_back(next) }
            }
        });
        core::iter::from_fn(move || found.pop_front())
    }

    #[inline(never)]
    fn change<T>(&self, change: impl FnOnce(&mut Queue, &mut usize) -> T) -> T {
        let mut queue = self.queue.lock();
        let mut len = self.len.load(Acquire);
        let result = change(&mut queue, &mut len);
        self.len.store(len, Release);
        result
    }
}
