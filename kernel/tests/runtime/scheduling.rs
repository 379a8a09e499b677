use crate::support::{Ledger, Spinners, assert_no_leak, in_parallel, ms, us, wait_until, work_for};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use gokern::collections::BTreeSet;
use gokern::prelude::*;
use gokern::runtime::debug;

#[test]
fn a_goroutine_on_each_core_passes_a_token_without_preemption() {
    debug::set_async_preemption(false);
    let (cores, token) = (runtime::num_cpu(), AtomicUsize::new(0));
    in_parallel(cores, |number| {
        for lap in 0..5 {
            while token.load(SeqCst) != lap * cores + number {
                core::hint::spin_loop();
            }
            token.fetch_add(1, SeqCst);
        }
    });
    assert_eq!(token.into_inner(), 5 * cores);
}

#[test]
fn the_global_queue_runs_though_local_work_never_ends() {
    static TURNS: AtomicU64 = AtomicU64::new(0);
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    fn relay() {
        TURNS.fetch_add(1, SeqCst);
        if !IS_DONE.load(SeqCst) {
            // The second pushes the first out of `runnext`, so each turn is a new slice.
            go(relay);
            go(|| ());
        }
    }
    runtime::set_gomaxprocs(1);
    go(relay);
    // Only preemption ends this, and it sends main to the global queue.
    while TURNS.load(SeqCst) == 0 {
        core::hint::spin_loop();
    }
    let turns = TURNS.load(SeqCst);
    IS_DONE.store(true, SeqCst);
    assert!(turns <= 62, "main waited for {turns} turns");
    wait_until(|| runtime::num_goroutine() == 2);
}

#[test]
fn ten_thousand_goroutines_each_run_once_and_every_core_takes_some() {
    let runs: Vec<_> = (0..10_000).map(|_| AtomicU8::new(0)).collect();
    let (used, all) = (AtomicU64::new(0), (1 << runtime::num_cpu()) - 1);
    let ids = in_parallel(runs.len(), |number| {
        runs[number].fetch_add(1, SeqCst);
        // The first few hold their Ps until every core has joined in.
        while used.fetch_or(1 << runtime::current_p(), SeqCst) != all {}
        runtime::goroutine_id()
    });
    assert!(runs.iter().all(|count| count.load(SeqCst) == 1));
    assert_eq!(ids.into_iter().collect::<BTreeSet<_>>().len(), 10_000);
}

#[test]
fn no_wake_up_is_lost_as_cores_go_idle() {
    if runtime::num_cpu() == 1 {
        return assert_eq!(go(|| 1).join(), 1);
    }
    let before = runtime::stats();
    for round in 0..400 {
        let has_run = Arc::new(AtomicBool::new(false));
        let flag = has_run.clone();
        // This P never lets go, so only a woken core can run the goroutine.
        runtime::no_preempt(|| {
            work_for(us(round % 80));
            go(move || flag.store(true, SeqCst));
            while !has_run.load(SeqCst) {}
        });
    }
    assert!((runtime::stats() - before).steals >= 400);
}

#[test]
fn idle_cores_take_no_ticks() {
    sleep(ms(5));
    let before = runtime::stats();
    sleep(ms(200));
    let stats = runtime::stats() - before;
    assert!(stats.sysmon_visits < 15 && (1..15).contains(&stats.halts), "{stats:?}");
}

#[test]
fn gomaxprocs_limits_the_ps_in_use() {
    let cores = runtime::num_cpu();
    let spinners = Spinners::new(2);
    for wanted in [1, cores + 5, 2, 1, cores] {
        runtime::set_gomaxprocs(wanted);
        let count = wanted.min(cores);
        assert_eq!(runtime::gomaxprocs(), count);
        let used = AtomicU64::new(0);
        in_parallel(2 * cores, |_| {
            sleep(us(100));
            while used.fetch_or(1 << runtime::current_p(), SeqCst).count_ones() < count as u32 {}
        });
        assert_eq!(used.into_inner(), (1 << count) - 1);
        spinners.wait_for_progress();
    }
}

#[test]
fn sleepers_on_a_retired_p_still_wake() {
    let sleepers: Vec<_> = (0..50)
        .map(|_| {
            go(|| {
                work_for(us(200));
                sleep(ms(30));
                wait_until(|| runtime::gomaxprocs() == 1);
                runtime::current_p()
            })
        })
        .collect();
    sleep(ms(15));
    runtime::set_gomaxprocs(1);
    assert!(sleepers.into_iter().all(|sleeper| sleeper.join() == 0));
}

#[test]
fn a_result_is_dropped_once_whoever_lets_go_last() {
    let ledger = Ledger::default();
    for round in 0..3000 {
        let issued = ledger.issue(round);
        let handle = go(move || issued);
        match round % 3 {
            0 => assert_eq!(handle.join().number, round),
            1 => drop(handle),
            _ => work_for(us(round as u64 % 10)),
        }
    }
    wait_until(|| ledger.outstanding() == 0 && runtime::num_goroutine() == 2);
    assert_no_leak(|| drop(gokern::Builder::new().name("named").go(|| vec![1])));
}

#[test]
fn the_clock_never_goes_back_across_cores() {
    let (origin, latest) = (Instant::now(), AtomicU64::new(0));
    in_parallel(runtime::num_cpu(), |_| {
        for _ in 0..20_000 {
            let earlier = latest.load(SeqCst);
            let now = origin.elapsed().as_nanos() as u64;
            assert!(now >= earlier);
            latest.fetch_max(now, SeqCst);
        }
    });
}
