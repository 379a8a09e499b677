use crate::support::{Spinners, ms, us, work_for};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use gokern::Builder;
use gokern::prelude::*;
use gokern::sync::{Mutex, RwLock};

fn urgently<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    scope(|s| Builder::new().urgent().go_scoped(s, work).join())
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn an_urgent_loop_is_never_late_beside_spinning_allocating_and_printing() {
    let (_spinner, is_done) = (Spinners::new(1), AtomicBool::new(false));
    let until_done = |work: fn(usize)| (0..).take_while(|_| !is_done.load(SeqCst)).for_each(work);
    scope(|s| {
        s.go(|| {
            until_done(|n| {
                drop(black_box((0..n % 500).map(|len| vec![1_u8; len * len]).collect::<Vec<_>>()))
            })
        });
        s.go(|| until_done(|n| println!("{n:1000}")));
        s.go(|| {
            until_done(|_| {
                go(|| black_box(&[black_box(0_u8); 300 << 10])[0])
                    .join()
                    .eq(&0)
                    .then_some(())
                    .unwrap()
            })
        });
        let worst = urgently(|| {
            let start = Instant::now();
            (1..=200)
                .map(|tick| start + ms(tick))
                .map(|at| (time::sleep_until(at), at.elapsed()).1)
                .max()
        });
        is_done.store(true, SeqCst);
        assert!(worst.unwrap() < us(20), "{worst:?}");
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn whatever_wakes_an_urgent_goroutine_makes_way_at_once() {
    let (_spinners, (tx, rx), ticker) = (Spinners::new(2), chan(1), time::Ticker::new(ms(3)));
    let (context, _cancel) = Context::background().with_timeout(ms(5));
    let waiter = Builder::new().urgent().go(move || {
        let by_send = rx.recv().map(|sent: Instant| sent.elapsed()).unwrap();
        let by_tick = ticker.channel().recv().unwrap().elapsed();
        let by_deadline = (context.done().recv(), context.deadline().unwrap().elapsed()).1;
        by_send.max(by_tick).max(by_deadline)
    });
    tx.send(Instant::now()).unwrap();
    work_for(ms(1));
    let delay = waiter.join();
    assert!(delay < us(10), "{delay:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn displaced_goroutines_still_share_the_p_evenly() {
    let spinners = Spinners::new(3);
    urgently(|| (0..150).for_each(|_| sleep(ms(1))));
    let counts = spinners.counts();
    assert!(counts.iter().max().unwrap() * 2 < counts.iter().min().unwrap() * 3, "{counts:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn the_budget_leaves_ordinary_goroutines_a_tenth() {
    let spinner = Spinners::new(1);
    sleep(ms(20));
    let alone = spinner.counts()[0];
    urgently(|| work_for(ms(450)));
    let millis = (spinner.counts()[0] - alone) * 20 / alone;
    assert!((35..=60).contains(&millis), "{millis} ms");
}

/// How long an urgent `contend` waits while the holder, with 3 ms of work left at
/// most, is in a queue behind spinners.
fn wait_behind_spinners<Guard>(
    hold: impl Fn() -> Guard + Sync,
    contend: impl Fn() + Sync,
) -> Duration {
    let _spinners = Spinners::new(4);
    let is_held = AtomicBool::new(false);
    scope(|s| {
        s.go(|| {
            let _guard = hold();
            is_held.store(true, SeqCst);
            yield_now();
            work_for(ms(1));
            sleep(ms(1));
            work_for(ms(1));
        });
        urgently(|| {
            while !is_held.load(SeqCst) {
                sleep(us(100));
            }
            let start = Instant::now();
            contend();
            start.elapsed()
        })
    })
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_holder_borrows_the_urgency_of_its_waiter() {
    let (mutex, lock) = (Mutex::new(()), RwLock::new(()));
    let waits = [
        wait_behind_spinners(|| mutex.lock(), || drop(mutex.lock())),
        wait_behind_spinners(|| lock.write(), || drop(lock.write())),
        wait_behind_spinners(|| lock.write(), || drop(lock.read())),
        wait_behind_spinners(|| lock.read(), || drop(lock.write())),
    ];
    assert!(waits.iter().all(|wait| (ms(2)..us(3100)).contains(wait)), "{waits:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_loan_reaches_the_reader_behind_a_parked_writer_and_no_other_reader() {
    static LOCK: RwLock<()> = RwLock::new(());
    let (other, is_done) = (RwLock::new(()), AtomicBool::new(false));
    let hold = || {
        let guard = LOCK.read();
        go(|| drop(LOCK.write()));
        yield_now();
        guard
    };
    scope(|s| {
        s.go(|| {
            let _unrelated = other.read();
            (0..).take_while(|_| !is_done.load(SeqCst)).for_each(drop);
        });
        let wait = wait_behind_spinners(hold, || drop(LOCK.write()));
        is_done.store(true, SeqCst);
        assert!(wait < us(3100), "{wait:?}");
    });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_pinned_urgent_goroutine_takes_turns_with_unpinned_ones() {
    let start = Instant::now();
    let pinned = Builder::new().urgent().pin(0);
    let unpinned = urgently(|| (pinned.go(|| work_for(ms(60))), sleep(ms(1)), start.elapsed()));
    unpinned.0.join();
    assert!(unpinned.2 < ms(12), "{:?}", unpinned.2);
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn slices_end_though_an_urgent_sleeper_brings_every_visit() {
    let spinners = Spinners::new(2);
    let counts = urgently(|| {
        let start = Instant::now();
        while start.elapsed() < ms(25) {
            sleep(us(2));
        }
        spinners.counts()
    });
    assert!(!counts.contains(&0), "{counts:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn urgent_goroutines_that_are_woken_together_take_turns() {
    runtime::debug::set_threshold(ms(1));
    let (tx, rx) = chan::<()>(0);
    let wait = |rx: Receiver<()>| (rx.recv(), Instant::now(), work_for(ms(4))).1;
    let both = [rx.clone(), rx].map(|rx| Builder::new().urgent().go(move || wait(rx)));
    sleep(ms(1));
    let closed = Instant::now();
    tx.close();
    let last = both.map(|handle| handle.join() - closed).into_iter().max();
    assert!(last < Some(ms(2)), "{last:?}");
}
