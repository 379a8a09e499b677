use crate::support::{Spinners, ms, us, work_for};
use gokern::prelude::*;

fn preemptions(stats: runtime::Stats) -> u64 {
    stats.async_preemptions + stats.prologue_preemptions + stats.deferred_preemptions
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_holder_is_left_alone_for_ten_milliseconds_and_stopped_within_twelve() {
    // Whenever in sysmon's back-off the slice begins.
    for head_start in [0, 300, 4_000, 37_000] {
        work_for(us(head_start));
        yield_now();
        let (_spinner, start) = (Spinners::new(1), Instant::now());
        yield_now();
        assert!((us(9_990)..ms(12)).contains(&start.elapsed()), "{:?}", start.elapsed());
    }
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_sleeper_behind_a_holder_past_the_threshold_runs_at_once() {
    let _spinner = Spinners::new(1);
    for nap in [13, 27, 50] {
        let start = Instant::now();
        sleep(ms(nap));
        assert!(start.elapsed() < ms(nap) + us(20), "{:?}", start.elapsed());
    }
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_lone_goroutine_is_never_preempted_and_sysmon_backs_off() {
    let before = runtime::stats();
    work_for(ms(200));
    let stats = runtime::stats() - before;
    assert_eq!(preemptions(stats), 0);
    assert!((19..30).contains(&stats.sysmon_visits), "{stats:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn sysmon_visits_every_millisecond_while_work_waits() {
    work_for(ms(50));
    let (_spinners, before) = (Spinners::new(2), runtime::stats());
    sleep(ms(100));
    let stats = runtime::stats() - before;
    assert!(stats.sysmon_visits >= 100 && (9..=12).contains(&preemptions(stats)), "{stats:?}");
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn new_work_behind_a_long_holder_runs_at_once() {
    work_for(ms(35));
    let start = Instant::now();
    let newcomer = go(move || start.elapsed());
    while !newcomer.is_finished() {}
    assert!(newcomer.join() < us(50));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_deferred_request_stops_the_goroutine_as_it_leaves_no_preempt() {
    let (_spinner, before) = (Spinners::new(1), runtime::stats());
    runtime::no_preempt(|| work_for(ms(11)));
    assert_eq!((runtime::stats() - before).deferred_preemptions, 1);
}
