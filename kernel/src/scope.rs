//! Goroutines that borrow from their parent's stack.

use crate::sched::goroutine::WaitReason;
use crate::sched::spawn::Builder;
use crate::sched::task::JoinHandle;
use crate::sync::{Share, WaitGroup};
use core::marker::PhantomData;

/// Runs `body`, then waits for every goroutine that it started with [`Scope::go`],
/// even if it panics. So they can borrow what outlives the call.
///
/// ```
/// # use gokern::prelude::*;
/// let mut numbers = [1, 2, 3, 4];
/// scope(|s| {
///     for half in numbers.chunks_mut(2) {
///         s.go(|| half.reverse());
///     }
/// });
/// assert_eq!(numbers, [2, 1, 4, 3]);
/// ```
pub fn scope<'env, T>(body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    struct WaitOnDrop<'a>(&'a WaitGroup);

    impl Drop for WaitOnDrop<'_> {
        fn drop(&mut self) {
            self.0.wait_for(WaitReason::Scope);
        }
    }

    let scope = Scope { running: WaitGroup::new(), invariant: PhantomData };
    let _wait = WaitOnDrop(&scope.running);
    body(&scope)
}

/// Starts the goroutines of a [`scope`].
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope> {
    running: WaitGroup,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The right to a scoped goroutine's result. The scope waits even if it is dropped.
pub struct ScopedJoinHandle<'scope, T>(JoinHandle<(T, Share)>, PhantomData<&'scope ()>);

impl<'scope> Scope<'scope, '_> {
    /// Starts a goroutine that calls `work`.
    #[inline]
    #[track_caller]
    pub fn go<T: Send + 'scope>(
        &'scope self,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        Builder::new().go_scoped(self, work)
    }
}

impl Builder {
    /// Starts a goroutine of `scope` that calls `work`.
    #[inline]
    #[track_caller]
    pub fn go_scoped<'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        let share = scope.running.share();
        // SAFETY: the scope waits for `share`, which is dropped after `work` has
        // returned and its result has been dropped or handed to code in the scope.
        ScopedJoinHandle(unsafe { self.go_unchecked(move || (work(), share)) }, PhantomData)
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    /// Waits for the goroutine to return, and gives its result.
    pub fn join(self) -> T {
        self.0.join().0
    }

    /// Whether [`Self::join`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}
