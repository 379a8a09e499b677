use crate::support::{Ledger, in_parallel, ms, start, us};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use gokern::Select;
use gokern::prelude::*;

#[test]
fn ready_cases_are_chosen_uniformly_wherever_they_stand() {
    let (closed, (_tx, idle)) = (chan::<()>(0).1, chan::<()>(0));
    let first_wins = |_: &u32| {
        select! {
            recv(closed) -> _ => true,
            recv(closed) -> _ => false,
            recv(idle) -> _ => unreachable!(),
            recv(idle) -> _ => unreachable!(),
        }
    };
    let wins = (0..10_000).filter(first_wins).count();
    assert!((4500..=5500).contains(&wins), "{wins}");
}

#[test]
fn of_cases_that_become_ready_together_exactly_one_takes_effect() {
    for _ in 0..300 {
        let (a, b) = (chan(0), chan(0));
        let took_effect = in_parallel(3, |role| match role {
            0 => a.0.send(()).is_ok(),
            1 => b.1.recv().is_ok(),
            _ => {
                select! { recv(a.1) -> got => got.unwrap(), send(b.0, ()) -> sent => sent.unwrap() }
                a.0.close();
                b.0.close();
                false
            }
        });
        assert!(took_effect[0] != took_effect[1]);
    }
}

#[test]
fn default_never_runs_while_some_case_is_always_ready() {
    // A token is added to one channel before one is taken from the other, and a
    // chosen send is called off, so the selects change nothing.
    let (a, b, is_done) = (chan(1), chan(1), AtomicBool::new(false));
    a.0.send(()).unwrap();
    scope(|s| {
        s.go(|| {
            while !is_done.load(SeqCst) {
                for (full, empty) in [(&a, &b), (&b, &a)] {
                    full.1.recv().unwrap();
                    empty.0.send(()).unwrap();
                }
            }
        });
        for _ in 0..20_000 {
            let mut select = Select::new();
            select.send(&a.0);
            select.send(&b.0);
            assert!(select.try_select().is_ok());
        }
        is_done.store(true, SeqCst);
    });
}

#[test]
fn default_does_not_run_though_readiness_keeps_moving_to_a_case_already_polled() {
    /// Offers to send on `here`. Once chosen, it has an offer made on `there`, and backs out.
    fn dodge(here: Sender<()>, there: Sender<()>, times: u32) {
        let mut select = Select::new();
        select.send(&here);
        let chosen = select.select();
        if times == 0 {
            return chosen.send(&here, ()).unwrap();
        }
        let back = here.clone();
        start(move || dodge(there, back, times - 1));
        drop(chosen);
    }

    runtime::set_gomaxprocs(1);
    for times in 0..20 {
        let ((to_a, a), (to_b, b)) = (chan(0), chan(0));
        let _stay_open = (to_a.clone(), to_b.clone());
        start(move || dodge(to_a, to_b, times));
        assert!(select! { recv(a) -> _ => true, recv(b) -> _ => true, default => false });
    }
}

#[test]
fn a_select_never_pairs_with_itself_but_does_with_another() {
    let (tx, rx) = chan(0);
    assert!(select! { send(tx, 0) -> _ => false, recv(rx) -> _ => false, default(ms(2)) => true });
    let balances = in_parallel(2, |me| {
        let exchange = |_| {
            select! {
                send(tx, me) -> _ => 1,
                recv(rx) -> from => { assert_eq!(from, Ok(1 - me)); -1 }
            }
        };
        (0..2000).map(exchange).sum::<i32>()
    });
    assert_eq!(balances[0], -balances[1]);
}

#[test]
fn listing_a_channel_twice_leaves_other_waiters_wakeable() {
    runtime::set_gomaxprocs(1);
    let (shared, other) = (chan(0), chan(0));
    let [before, twice, after] = [(); 3].map(|()| shared.1.clone());
    let before = start(move || before.recv());
    let selector = start(
        move || select! { recv(twice) -> _ => 0, recv(twice) -> _ => 0, recv(other.1) -> n => n.unwrap() },
    );
    let after = start(move || after.recv());
    other.0.send(9).unwrap();
    assert_eq!(selector.join(), 9);
    (1..=2).for_each(|n| shared.0.try_send(n).unwrap());
    assert_eq!((before.join(), after.join()), (Ok(1), Ok(2)));
}

#[test]
fn a_case_that_is_switched_off_never_fires() {
    let (tx, rx) = chan(1);
    tx.send(1).unwrap();
    for _ in 0..100 {
        assert!(
            select! { recv(rx) -> _, if false => false, recv(rx) -> _ if rx.is_empty() => false, default => true }
        );
    }
    assert_eq!(rx.len(), 1);
}

#[test]
fn arms_can_leave_loops_and_replace_their_channels() {
    let (mut tx, mut rx) = chan::<String>(1);
    let mut pending = String::from("only made once");
    let got = loop {
        select! {
            send(tx, core::mem::take(&mut pending)) -> sent => {
                sent.unwrap();
                tx = chan(0).0;
                if let Ok(text) = rx.recv() { break text }
            }
            recv(time::after(ms(60_000))) -> _ => continue,
            recv(&rx) -> _ => rx = chan(0).1,
        }
    };
    assert_eq!(got, "only made once");
}

#[test]
fn a_value_is_kept_unless_its_case_is_chosen() {
    let (ledger, full, ready) = (Ledger::default(), chan(0), chan(1));
    let value = ledger.issue(3);
    select! {
        send(full.0, value) -> _ => unreachable!(),
        send(ready.0, value) -> sent => assert!(sent.is_ok()),
        default() => drop(value),
    }
    assert_eq!(ready.1.recv().unwrap().number, 3);
}

#[test]
fn a_send_whose_value_panics_leaves_the_channel_usable() {
    for capacity in [0, 1] {
        let (tx, rx) = chan::<u32>(capacity);
        let receiver = go(move || rx.recv());
        let fail = || -> u32 { panic!("no value") };
        assert!(recover(|| select! { send(tx, fail()) -> _ => () }).is_err());
        tx.send(4).unwrap();
        assert_eq!(receiver.join(), Ok(4));
    }
}

#[test]
fn a_web_of_selects_delivers_every_value_once() {
    const EACH: usize = 1000;
    let ledger = Ledger::default();
    let (senders, receivers): (Vec<_>, Vec<_>) = [0, 0, 1, 4].map(chan).into_iter().unzip();
    for number in 0..3 {
        let (ledger, senders) = (ledger.clone(), senders.clone());
        go(move || {
            let mut select = Select::new();
            senders.iter().for_each(|sender| _ = select.send(sender));
            for n in 0..EACH {
                let chosen = core::iter::repeat_with(|| select.select_timeout(us(50)))
                    .find_map(Result::ok)
                    .unwrap();
                let sender = &senders[chosen.index()];
                assert!(chosen.send(sender, ledger.issue(number * EACH + n)).is_ok());
            }
        });
    }
    drop(senders);
    let received = in_parallel(3, |_| {
        let (mut select, mut open, mut numbers) = (Select::new(), receivers.len(), Vec::new());
        receivers.iter().for_each(|receiver| _ = select.recv(receiver));
        while open > 0 {
            let chosen = select.select();
            let index = chosen.index();
            match chosen.recv(&receivers[index]) {
                Ok(value) => numbers.push(value.number),
                Err(_) => {
                    select.remove(index);
                    open -= 1;
                }
            }
        }
        numbers
    });
    let mut all = received.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..3 * EACH));
    assert_eq!(ledger.outstanding(), 0);
}

#[test]
fn completing_with_the_wrong_channel_panics() {
    let (numbers, texts) = (chan::<u8>(1), chan::<String>(1));
    numbers.0.send(1).unwrap();
    let mut select = Select::new();
    select.recv(&numbers.1);
    assert!(
        recover(|| select.select().recv(&texts.1))
            .unwrap_err()
            .message()
            .contains("not the channel")
    );
}

#[test]
fn a_place_that_a_select_holds_counts_as_a_value() {
    runtime::set_gomaxprocs(1);
    let (tx, rx) = chan(1);
    tx.send(1).unwrap();
    let sender = tx.clone();
    let waiting = start(move || select! { send(sender, 2) -> sent => sent });
    assert_eq!(rx.recv(), Ok(1));
    assert_eq!(
        select! { recv(rx) -> got => got, send(tx, 3) -> _ => Ok(3), default => Ok(0) },
        Ok(2)
    );
    assert_eq!(waiting.join(), Ok(()));
}

#[test]
fn polling_never_blocks_where_it_cannot() {
    runtime::set_gomaxprocs(1);
    let ((timed, from_timed), (selecting, from_selecting)) = (chan(0), chan(0));
    start(move || timed.send_timeout(1, ms(60_000)));
    start(move || select! { send(selecting, 2) -> _ => () });
    assert_eq!(
        runtime::no_preempt(|| (from_timed.try_recv().ok(), from_selecting.try_recv().ok())),
        (Some(1), None)
    );
    assert_eq!(from_selecting.try_recv(), Ok(2));
}
