use crate::support::{Ledger, assert_no_leak, in_parallel, ms, start, us};
use gokern::channel::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use gokern::prelude::*;

#[test]
fn polling_and_yielding_lets_the_sender_run() {
    runtime::debug::set_async_preemption(false);
    let (tx, rx) = chan(0);
    go(move || tx.send(5).unwrap());
    let polled = core::iter::repeat_with(yield_now).map(|()| rx.try_recv()).find_map(Result::ok);
    assert_eq!(polled, Some(5));
}

#[test]
fn each_value_arrives_once_and_in_its_senders_order() {
    const EACH: usize = 2000;
    for capacity in [0, 1, 7, 128] {
        let (ledger, (tx, rx)) = (Ledger::default(), chan(capacity));
        for sender in 0..4 {
            let (ledger, tx) = (ledger.clone(), tx.clone());
            go(move || {
                (0..EACH).for_each(|n| assert!(tx.send(ledger.issue(sender * EACH + n)).is_ok()))
            });
        }
        drop(tx);
        let received = in_parallel(3, |_| rx.iter().map(|value| value.number).collect::<Vec<_>>());
        for (numbers, sender) in
            received.iter().flat_map(|numbers| (0..4).map(move |sender| (numbers, sender)))
        {
            assert!(numbers.iter().filter(|&number| number / EACH == sender).is_sorted());
        }
        let mut all = received.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..4 * EACH));
        assert_eq!(ledger.outstanding(), 0);
    }
}

#[test]
fn zero_sized_and_large_values_pass() {
    for capacity in [0, 3] {
        let (units, blocks) = (chan::<()>(capacity), chan::<[u8; 20_000]>(capacity));
        go(move || {
            for n in 0..=255 {
                units.0.send(()).unwrap();
                blocks.0.send([n; _]).unwrap();
            }
        });
        assert!(units.1.iter().zip(blocks.1).map(|((), block)| block[19_999]).eq(0..=255));
    }
}

#[test]
fn a_full_channel_blocks_senders_and_attempts_have_no_effect() {
    runtime::set_gomaxprocs(1);
    for capacity in [0, 2] {
        let (tx, rx) = chan(capacity);
        assert_eq!(rx.try_recv(), Err(TryRecvError::Empty));
        (0..capacity).for_each(|n| tx.try_send(n).unwrap());
        assert_eq!(tx.try_send(99), Err(TrySendError::Full(99)));
        assert!(tx.is_full() && rx.len() == capacity);
        let blocked = start(move || tx.send(capacity));
        assert!(!blocked.is_finished());
        assert_eq!(rx.try_recv(), Ok(0));
        assert!(rx.iter().eq(1..=capacity));
        assert_eq!(blocked.join(), Ok(()));
    }
}

#[test]
fn closing_wakes_every_receiver_after_the_buffer_drains() {
    let (tx, rx) = chan(4);
    let receivers: Vec<_> = (0..20).map(|_| rx.clone()).map(|rx| go(move || rx.recv())).collect();
    (0..3).for_each(|n| tx.send(n).unwrap());
    tx.close();
    tx.close();
    let mut got: Vec<_> =
        receivers.into_iter().filter_map(|receiver| receiver.join().ok()).collect();
    got.sort_unstable();
    assert_eq!(got, [0, 1, 2]);
    assert_eq!((rx.recv(), rx.try_recv()), (Err(RecvError), Err(TryRecvError::Disconnected)));
    assert_eq!(rx.recv_timeout(ms(60_000)), Err(RecvTimeoutError::Disconnected));
    assert_eq!(
        (tx.send(7), tx.try_send(8)),
        (Err(SendError(7)), Err(TrySendError::Disconnected(8)))
    );
}

#[test]
fn a_blocked_sender_gets_its_value_back_and_unread_values_are_dropped() {
    runtime::set_gomaxprocs(1);
    let (ledger, (tx, rx)) = (Ledger::default(), chan(2));
    (0..2).for_each(|n| assert!(tx.send(ledger.issue(n)).is_ok()));
    let (sender, value) = (tx.clone(), ledger.issue(2));
    let blocked = start(move || sender.send(value));
    drop(rx);
    assert_eq!(blocked.join().unwrap_err().0.number, 2);
    assert_eq!(ledger.outstanding(), 0);
}

#[test]
fn closing_in_mid_traffic_loses_and_doubles_nothing() {
    for round in 0..60 {
        let (ledger, (tx, rx)) = (Ledger::default(), chan(round % 3));
        let counts = in_parallel(6, |role| match role {
            0 => (0..).take_while(|&n| tx.send(ledger.issue(n)).is_ok()).count() as isize,
            1 => (0..)
                .take_while(|&n| select! { send(tx, ledger.issue(n)) -> sent => sent.is_ok() })
                .count() as isize,
            2 => -(rx.iter().count() as isize),
            3 => {
                let attempts = core::iter::repeat_with(|| rx.recv_timeout(us(20)).map(drop));
                -(attempts
                    .take_while(|got| *got != Err(RecvTimeoutError::Disconnected))
                    .flatten()
                    .count() as isize)
            }
            _ => {
                sleep(us(round as u64 * 20));
                tx.close();
                0
            }
        });
        assert_eq!((counts.iter().sum::<isize>(), ledger.outstanding()), (0, 0));
    }
}

#[test]
fn waiting_leaks_nothing() {
    assert_no_leak(|| {
        let (tx, rx) = chan(0);
        let _ = rx.recv_timeout(us(1));
        go(move || select! { send(tx, Box::new(1)) -> _ => () });
        assert_eq!(rx.iter().count(), 1);
    });
}
