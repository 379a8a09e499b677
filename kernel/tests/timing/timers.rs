use crate::support::{Spinners, in_parallel, ms, us, work_for};
use gokern::context::ContextError;
use gokern::prelude::*;
use gokern::time::{Ticker, Timer, after, after_func};

#[test]
#[ignore = "needs --icount --smp 1"]
fn sleeps_end_on_time_and_in_order() {
    let (order, start) = (sync::Mutex::new(Vec::new()), Instant::now() + ms(5));
    in_parallel(50, |number| {
        let rank = number as u64 * 37 % 50;
        let deadline = start + us(100 * rank);
        time::sleep_until(deadline);
        assert!((deadline..deadline + us(10)).contains(&Instant::now()));
        order.lock().push(rank);
    });
    assert!(order.into_inner().is_sorted());
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn past_deadlines_fire_promptly_and_the_longest_disturbs_nothing() {
    let (never, start) = (Timer::new(Duration::MAX), Instant::now());
    sleep(Duration::ZERO);
    time::sleep_until(start - Duration::from_secs(1000));
    after(Duration::ZERO).recv().unwrap();
    assert!(start.elapsed() < us(50));
    sleep(ms(1));
    assert!(start.elapsed() < us(1100));
    assert!(never.channel().is_empty() && never.stop());
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn timers_fire_while_channel_traffic_fills_the_p() {
    let ((tx, rx), (called_tx, called)) = (chan(0), chan(1));
    let start = Instant::now();
    after_func(ms(10), move || called_tx.send(start.elapsed()).unwrap());
    go(move || while tx.send(()).is_ok() {});
    let timeout = after(ms(20));
    while select! { recv(rx) -> _ => true, recv(timeout) -> _ => false } {}
    assert!(start.elapsed() < ms(21) && called.recv().unwrap() < ms(11));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_ticker_drops_missed_ticks_and_keeps_its_beat() {
    let ticker = Ticker::new(ms(2));
    let first = ticker.channel().recv().unwrap();
    sleep(ms(9));
    let ticks: Vec<_> = ticker.channel().iter().take(3).map(|tick| tick - first).collect();
    assert_eq!(ticks, [ms(2), ms(10), ms(12)]);
    ticker.reset(ms(5));
    assert!((ms(17)..ms(17) + us(20)).contains(&(ticker.channel().recv().unwrap() - first)));
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn polling_sees_a_deadline_at_once_on_a_busy_p() {
    yield_now();
    let (timer, (by_error, _a), (by_channel, _b)) = (
        after(ms(1)),
        Context::background().with_timeout(ms(1)),
        Context::background().with_timeout(ms(1)),
    );
    work_for(ms(1));
    assert!(timer.try_recv().is_ok());
    assert_eq!(by_error.err(), Some(ContextError::DeadlineExceeded));
    assert!(select! { recv(by_channel.done()) -> _ => true, default => false });
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn timeouts_end_on_time() {
    let ((tx, rx), mutex) = (chan::<()>(0), sync::Mutex::new(()));
    let waits: [&dyn Fn() -> bool; 4] = [
        &|| rx.recv_timeout(ms(3)).is_err(),
        &|| tx.send_timeout((), ms(3)).is_err(),
        &|| select! { recv(rx) -> _ => false, default(ms(3)) => true },
        &|| sync::Condvar::new().wait_timeout(mutex.lock(), ms(3)).1.timed_out(),
    ];
    for timed_out in waits {
        let start = Instant::now();
        assert!(timed_out());
        assert!((ms(3)..ms(3) + us(20)).contains(&start.elapsed()));
    }
}

#[test]
#[ignore = "needs --icount --smp 1"]
fn a_sleeper_is_not_held_up_by_timers_that_wake_nobody() {
    let _unread: Vec<_> = (0..1000).map(|_| after(ms(15))).collect();
    let (_spinner, start) = (Spinners::new(1), Instant::now());
    sleep(ms(15));
    assert!(start.elapsed() < ms(27), "{:?}", start.elapsed());
}
