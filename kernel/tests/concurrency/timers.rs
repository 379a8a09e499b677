use crate::support::{assert_no_leak, in_parallel, ms, us, wait_until, work_for};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use gokern::channel::TryRecvError::Empty;
use gokern::prelude::*;
use gokern::time::{Ticker, Timer, after, after_func};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn nothing_fires_early() {
    in_parallel(40, |number| {
        let (delay, start) = (us(number as u64 * 97), Instant::now());
        match number % 2 {
            0 => sleep(delay),
            _ => assert!(after(delay).recv().unwrap() >= start + delay),
        }
        assert!(start.elapsed() >= delay);
    });
}

#[test]
fn an_expired_unread_timer_can_still_be_stopped_or_reset() {
    let timer = Timer::new(us(100));
    sleep(ms(2));
    assert!(timer.stop() && !timer.stop());
    assert!(!timer.reset(us(100)));
    sleep(ms(2));
    assert!(timer.reset(HOUR));
    assert_eq!(timer.channel().try_recv(), Err(Empty));
    assert!(timer.reset(Duration::ZERO));
    timer.channel().recv().unwrap();
    assert!(!timer.stop());
    assert_eq!(timer.channel().try_recv(), Err(Empty));
}

#[test]
fn stopping_races_with_firing_and_no_stale_value_arrives() {
    in_parallel(3, |_| {
        let timer = Timer::new(HOUR);
        for round in 0..500 {
            timer.reset(us(round % 40));
            if round % 2 == 0 {
                work_for(us(20))
            } else {
                sleep(us(20))
            }
            assert!(timer.stop());
            assert_eq!(timer.channel().try_recv(), Err(Empty));
        }
    });
}

#[test]
fn after_func_runs_without_its_handle_and_again_after_a_reset() {
    let (tx, rx) = chan(0);
    let sender = tx.clone();
    drop(after_func(ms(1), move || sender.send(0).unwrap()));
    assert_eq!(rx.recv(), Ok(0));

    let mut calls = 1..;
    let timer = after_func(HOUR, move || tx.send(calls.next().unwrap()).unwrap());
    assert!(timer.reset(us(10)));
    assert_eq!(rx.recv(), Ok(1));
    assert!(!timer.reset(us(10)));
    assert_eq!(rx.recv(), Ok(2));
    assert!(!timer.reset(HOUR) && timer.stop());
    drop(timer);
    assert!(rx.recv().is_err());
}

#[test]
fn a_clone_of_its_channel_keeps_a_timer_going() {
    let channel = Timer::new(ms(1)).channel().clone();
    assert!(channel.recv().is_ok());
    let ticks = Ticker::new(us(200)).channel().clone();
    assert!(ticks.iter().take(5).is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn a_stopped_ticker_is_silent_and_a_zero_period_panics() {
    let ticker = Ticker::new(us(100));
    wait_until(|| ticker.channel().is_full());
    ticker.stop();
    assert!(ticker.channel().recv_timeout(ms(2)).is_err());
    assert!(
        recover(|| Ticker::new(Duration::ZERO)).is_err()
            && recover(|| ticker.reset(Duration::ZERO)).is_err()
    );
}

#[test]
fn stopped_and_dropped_timers_free_their_memory_at_once() {
    assert_no_leak(|| {
        drop((after(HOUR), Timer::new(HOUR), Ticker::new(HOUR)));
        assert!(after_func(HOUR, || ()).stop());
    });
}

#[test]
fn an_idle_core_runs_a_busy_cores_timer() {
    static HAS_FIRED: AtomicBool = AtomicBool::new(false);
    let wait = || {
        after_func(ms(1), || HAS_FIRED.store(true, SeqCst));
        while !HAS_FIRED.load(SeqCst) {
            core::hint::spin_loop();
        }
    };
    // The timer's own P never gets to it.
    if runtime::num_cpu() > 1 { runtime::no_preempt(wait) } else { wait() }
}
