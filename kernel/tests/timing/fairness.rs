use crate::support::{Spinners, ms, us, work_for};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};
use gokern::prelude::*;

#[test]
#[ignore = "needs --icount --smp 1"]
fn spinners_share_the_p_evenly() {
    let spinners = Spinners::new(3);
    sleep(ms(300));
    let counts = spinners.counts();
    assert!(counts.iter().max().unwrap() * 2 < counts.iter().min().unwrap() * 3, "{counts:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn ping_pong_pairs_share_the_p_whatever_their_work() {
    let (is_done, work) = (AtomicBool::new(false), [AtomicU64::new(0), AtomicU64::new(0)]);
    scope(|s| {
        for (turn, work) in [1_000, 1_000_000].into_iter().zip(&work) {
            let (ping, pong) = (chan(0), chan(0));
            for (is_first, tx, rx) in [(true, ping.0, pong.1), (false, pong.0, ping.1)] {
                let is_done = &is_done;
                s.go(move || {
                    let mut has_ball = is_first || rx.recv().is_ok();
                    while has_ball && !is_done.load(SeqCst) {
                        work_for(Duration::from_nanos(turn));
                        work.fetch_add(turn, SeqCst);
                        has_ball = tx.send(()).is_ok() && rx.recv().is_ok();
                    }
                });
            }
        }
        sleep(ms(200));
        is_done.store(true, SeqCst);
    });
    let [light, heavy] = work.map(AtomicU64::into_inner);
    assert!(light < 3 * heavy && heavy < 3 * light, "{light} against {heavy}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn sleepers_that_compute_do_not_starve_the_queue() {
    let (spinner, end) = (Spinners::new(1), Instant::now() + ms(150));
    let mut progress = Vec::new();
    scope(|s| {
        for _ in 0..2 {
            s.go(|| {
                while Instant::now() < end {
                    sleep(us(1));
                    work_for(ms(3));
                }
            });
        }
        for _ in 0..3 {
            progress.push(spinner.counts()[0]);
            sleep(ms(45));
        }
    });
    assert!(progress.is_sorted_by(|earlier, later| earlier < later), "{progress:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_rival_gets_a_mutex_from_a_hog() {
    let (mutex, is_done, start) = (sync::Mutex::new(()), AtomicBool::new(false), Instant::now());
    scope(|s| {
        s.go(|| {
            while !is_done.load(SeqCst) && start.elapsed() < ms(400) {
                let _held = mutex.lock();
                work_for(us(100));
            }
        });
        for _ in 0..10 {
            sleep(us(100));
            drop(mutex.lock());
        }
        is_done.store(true, SeqCst);
    });
    assert!(start.elapsed() < ms(350), "{:?}", start.elapsed());
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_ring_that_never_empties_does_not_ration_the_global_queue() {
    static TURNS: AtomicU64 = AtomicU64::new(0);
    static HAVE_RUN: AtomicU64 = AtomicU64::new(0);
    const CROWD: u64 = 1000;
    fn relay() {
        TURNS.fetch_add(1, SeqCst);
        if HAVE_RUN.load(SeqCst) < CROWD {
            go(relay);
            go(|| ());
        }
    }
    // Most of these overflow the ring.
    let crowd: Vec<_> = (0..CROWD).map(|_| go(|| _ = HAVE_RUN.fetch_add(1, SeqCst))).collect();
    relay();
    crowd.into_iter().for_each(gokern::JoinHandle::join);
    assert!(TURNS.load(SeqCst) < CROWD, "{TURNS:?} turns");
}
