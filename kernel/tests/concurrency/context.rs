use crate::support::{assert_no_leak, in_parallel, ms, us};
use gokern::channel::TryRecvError;
use gokern::context::ContextError::{Canceled, DeadlineExceeded};
use gokern::prelude::*;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn cancellation_reaches_descendants_only_and_the_first_cause_sticks() {
    let (root, _cancel_root) = Context::background().with_cancel();
    let ((parent, cancel), (sibling, _)) = (root.with_cancel(), root.with_cancel());
    let (child, cancel_child) = parent.with_value("key", 1).with_timeout(HOUR);
    let waiter = go({
        let (grandchild, _) = child.with_cancel();
        move || grandchild.done().recv()
    });
    cancel.cancel_with("disk full");
    cancel.cancel_with("too late");
    cancel_child.cancel();
    assert!(waiter.join().is_err());
    for ended in [&parent, &child, &child.with_cancel().0] {
        assert_eq!(
            (ended.err(), ended.cause().unwrap().to_string()),
            (Some(Canceled), "disk full".into())
        );
        assert_eq!(ended.done().try_recv(), Err(TryRecvError::Disconnected));
    }
    for live in [&root, &sibling, &Context::background()] {
        assert!(live.err().is_none() && live.cause().is_none());
        assert_eq!(live.done().try_recv(), Err(TryRecvError::Empty));
    }
}

#[test]
fn the_earliest_deadline_wins() {
    let (parent, cancel) = Context::background().with_timeout(ms(2));
    let (child, _) = parent.with_timeout(HOUR);
    assert_eq!(child.deadline(), parent.deadline());
    child.done().recv().unwrap_err();
    assert!(Instant::now() >= parent.deadline().unwrap());
    cancel.cancel();
    assert_eq!((parent.err(), child.err()), (Some(DeadlineExceeded), Some(DeadlineExceeded)));
    assert_eq!(child.cause().unwrap().to_string(), "context deadline exceeded");

    let (parent, cancel) = Context::background().with_timeout(HOUR);
    let (expired, _) = parent.with_deadline(Instant::now() - ms(1));
    assert_eq!((parent.err(), expired.err()), (None, Some(DeadlineExceeded)));
    drop(cancel.cancel_on_drop());
    assert_eq!(parent.err(), Some(Canceled));
}

#[test]
fn the_nearest_value_is_found_and_survives_without_cancel() {
    #[derive(PartialEq)]
    struct User;
    let (base, cancel) =
        Context::background().with_value(User, "ada").with_value(1_u8, 'a').with_timeout(HOUR);
    let inner = base.with_value(1_u8, 'b');
    assert_eq!(
        (base.value(1_u8), inner.value(1_u8), inner.value::<char>(1_u16)),
        (Some(&'a'), Some(&'b'), None)
    );
    let detached = inner.without_cancel();
    cancel.cancel();
    assert_eq!(
        (detached.err(), detached.deadline(), detached.value(User)),
        (None, None, Some(&"ada"))
    );
}

#[test]
fn a_done_channel_outlives_its_context() {
    let (parent, cancel) = Context::background().with_cancel();
    let done = parent.with_cancel().0.done().clone();
    assert_eq!(done.try_recv(), Err(TryRecvError::Empty));
    cancel.cancel();
    assert_eq!(done.try_recv(), Err(TryRecvError::Disconnected));

    let done = Context::background().with_timeout(ms(1)).0.done().clone();
    assert!(done.recv().is_err());
}

#[test]
fn children_made_during_a_cancel_all_end() {
    for round in 0..100 {
        let (parent, cancel) = Context::background().with_cancel();
        in_parallel(4, |role| match role {
            0 => {
                sleep(us(round));
                cancel.cancel();
            }
            _ => {
                let children: Vec<_> = (0..20)
                    .map(|n| parent.with_timeout(if n % 2 == 0 { HOUR } else { us(n) }).0)
                    .collect();
                assert!(
                    children
                        .iter()
                        .all(|child| child.done().recv().is_err() && child.err().is_some())
                );
            }
        });
    }
}

#[test]
fn a_long_chain_is_cancelled_and_dropped_without_recursion() {
    for cancels in [true, false] {
        let (root, cancel) = Context::background().with_cancel();
        let leaf = (0..30_000).fold(root, |parent, n| parent.with_value(n, ()).with_cancel().0);
        let small_stack = gokern::Builder::new().stack_limit(0);
        small_stack
            .go(move || {
                if cancels {
                    cancel.cancel();
                }
                assert_eq!(leaf.err().is_some(), cancels);
            })
            .join();
    }
}

#[test]
fn contexts_leak_nothing_whether_or_not_they_are_cancelled() {
    let (parent, _cancel) = Context::background().with_cancel();
    assert_no_leak(|| {
        parent.with_timeout(HOUR).1.cancel();
        let (forgotten, _) = parent.with_timeout(HOUR);
        let outliving = forgotten.with_cancel().0.done().clone();
        drop(forgotten);
        assert!(outliving.is_empty());
    });
}

#[test]
fn every_canceller_returns_only_once_all_descendants_have_ended() {
    for _ in 0..5 {
        let (root, cancel) = Context::background().with_cancel();
        let leaves: Vec<_> = (0..2000).map(|_| root.with_cancel().0.with_cancel().0).collect();
        in_parallel(3, |_| {
            cancel.cancel();
            assert!(
                [leaves.first(), leaves.last()].iter().all(|leaf| leaf.unwrap().err().is_some())
            );
        });
    }
}
