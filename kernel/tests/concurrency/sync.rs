use crate::support::{Ledger, in_parallel, ms, start, us, wait_until, work_for};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use gokern::prelude::*;
use gokern::sync::{Condvar, ErrGroup, Mutex, Once, RwLock, Semaphore, WaitGroup};

#[test]
fn a_mutex_keeps_the_total_exact_though_its_holder_is_preempted() {
    let total = Mutex::new(0);
    in_parallel(10, |number| {
        for round in 0..3000 {
            let mut total = total.lock();
            let seen = *black_box(&mut *total);
            match round {
                500 if number < 3 => work_for(ms(12)),
                _ if round % 200 == 0 => yield_now(),
                _ => {}
            }
            *total = seen + 1;
        }
    });
    assert!(total.try_lock().is_some_and(|_held| total.try_lock().is_none()));
    assert_eq!(total.into_inner(), 30_000);
}

#[test]
fn readers_overlap_and_a_waiting_writer_holds_back_new_ones() {
    runtime::set_gomaxprocs(1);
    static LOCK: RwLock<u32> = RwLock::new(0);
    let reading = LOCK.read();
    assert!(start(|| *LOCK.read()).is_finished() && LOCK.try_write().is_none());
    let writers = [1, 10].map(|add| start(move || *LOCK.write() += add));
    let late_reader = start(|| *LOCK.read());
    assert!(!late_reader.is_finished() && LOCK.try_read().is_none());
    drop(reading);
    assert_eq!(late_reader.join(), 1);
    writers.into_iter().for_each(gokern::JoinHandle::join);
    assert_eq!(*LOCK.try_write().unwrap(), 11);
}

#[test]
fn writers_run_alone() {
    let pair = RwLock::new((0, 0));
    in_parallel(8, |number| {
        for round in 0..2000 {
            let pause = || (round % 50 == 0).then(yield_now);
            if (number + round) % 4 == 0 {
                let mut pair = pair.write();
                black_box(&mut *pair).0 += 1;
                pause();
                black_box(&mut *pair).1 += 1;
            } else {
                let pair = pair.read();
                let first = black_box(&*pair).0;
                pause();
                assert_eq!(first, black_box(&*pair).1);
            }
        }
    });
    assert_eq!(pair.into_inner(), (4000, 4000));
}

#[test]
fn a_wait_group_releases_all_waiters_and_is_reusable() {
    let (group, finished) = (WaitGroup::new(), Arc::new(AtomicUsize::new(0)));
    group.wait();
    for round in 1..=100 {
        group.add(1_usize);
        for finished in core::iter::repeat_n(finished.clone(), 5) {
            group.go(move || _ = finished.fetch_add(1, SeqCst));
        }
        in_parallel(4, |role| match role {
            0 => group.done(),
            _ => {
                group.clone().wait();
                assert_eq!(finished.load(SeqCst), 5 * round);
            }
        });
    }
    assert_eq!(recover(|| group.add(-1)).unwrap_err().message(), "negative WaitGroup counter");
    group.wait();
}

#[test]
fn once_runs_once_and_before_any_caller_returns() {
    for _ in 0..30 {
        let (once, runs) = (Once::new(), AtomicUsize::new(0));
        assert!(recover(|| once.call_once(|| panic!())).is_err() && !once.is_completed());
        in_parallel(6, |_| {
            once.call_once(|| {
                sleep(us(100));
                runs.fetch_add(1, SeqCst);
            });
            assert_eq!(runs.load(SeqCst), 1);
        });
    }
}

#[test]
fn a_condvar_wakes_the_oldest_or_all_and_nobody_else() {
    let (state, changed) = (Mutex::new((0, Vec::new())), Condvar::new());
    changed.notify_one();
    scope(|s| {
        for _ in 0..5 {
            s.go(|| {
                let mut state = state.lock();
                state.0 += 1;
                let arrival = state.0;
                changed.wait(state).1.push(arrival);
            });
        }
        wait_until(|| state.lock().0 == 5);
        for woken in 1..=2 {
            changed.notify_one();
            wait_until(|| state.lock().1.len() >= woken);
            sleep(ms(2));
            assert!(state.lock().1.iter().copied().eq(1..=woken));
        }
        changed.notify_all();
    });
    assert_eq!(state.lock().1.len(), 5);
}

#[test]
fn notify_all_leaves_out_a_waiter_that_comes_back_before_it_returns() {
    runtime::set_gomaxprocs(1);
    static WAKINGS: Mutex<u32> = Mutex::new(0);
    static CHANGED: Condvar = Condvar::new();
    let wait = || *CHANGED.wait(WAKINGS.lock()) += 1;
    // It preempts the notifier, which has yet to wake the other.
    let twice = gokern::Builder::new().urgent().go(move || (0..2).for_each(|_| wait()));
    let once = start(wait);
    CHANGED.notify_all();
    once.join();
    assert_eq!(*WAKINGS.lock(), 2);
    CHANGED.notify_one();
    twice.join();
}

#[test]
fn a_condvar_loses_no_notification_to_a_timeout() {
    let (turn, changed) = (Mutex::new(0), Condvar::new());
    in_parallel(3, |me| {
        for _ in 0..500 {
            let mut turn = turn.lock();
            while *turn % 3 != me {
                turn =
                    if me == 0 { changed.wait_timeout(turn, us(10)).0 } else { changed.wait(turn) };
            }
            *turn += 1;
            changed.notify_all();
        }
    });
    assert!(changed.wait_timeout_while(turn.lock(), ms(1), |turn| *turn == 1500).1.timed_out());
}

#[test]
fn a_semaphore_admits_its_number_and_no_more() {
    let (semaphore, inside, most) = (Semaphore::new(3), AtomicUsize::new(0), AtomicUsize::new(0));
    in_parallel(20, |_| {
        let _permit = semaphore.acquire();
        most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
        wait_until(|| most.load(SeqCst) >= 3);
        yield_now();
        inside.fetch_sub(1, SeqCst);
    });
    assert_eq!((most.into_inner(), semaphore.available_permits()), (3, 3));
}

#[test]
fn an_err_group_keeps_its_limit_and_its_first_error() {
    static INSIDE: AtomicUsize = AtomicUsize::new(0);
    let group = ErrGroup::new().with_limit(3);
    for number in 0..10 {
        let context = group.context().clone();
        group.go(move || {
            assert!(INSIDE.fetch_add(1, SeqCst) < 3);
            if number != 2 {
                context.done().recv().unwrap_err();
            }
            INSIDE.fetch_sub(1, SeqCst);
            Err(number)
        });
    }
    assert_eq!(group.wait(), Err(2));

    let group = ErrGroup::<()>::new();
    let context = group.context().clone();
    group.go(|| Ok(()));
    assert!(context.err().is_none() && group.wait().is_ok() && context.err().is_some());
}

#[test]
fn a_scope_waits_for_nested_goroutines_and_their_results() {
    let (ledger, mut slots) = (Ledger::default(), [0; 8]);
    scope(|s| {
        for (number, slot) in slots.iter_mut().enumerate() {
            let ledger = &ledger;
            s.go(move || {
                s.go(move || {
                    sleep(ms(1));
                    *slot = number;
                    ledger.issue(number)
                });
            });
        }
    });
    assert_eq!((slots, ledger.outstanding()), ([0, 1, 2, 3, 4, 5, 6, 7], 0));
}
