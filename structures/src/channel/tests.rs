//! The channel and the selection, driven as the kernel drives them, under `loom`.
//! A lost wake-up leaves a thread parked, which loom reports as a deadlock.

use super::*;
use loom::sync::{Arc, Mutex, mpsc};
use loom::thread;

/// Wakes one parked thread, once.
type Wakeup = mpsc::Sender<()>;
type Channel = Arc<Mutex<State<u32, Wakeup>>>;

fn channel(capacity: usize) -> Channel {
    Arc::new(Mutex::new(State::with_capacity(capacity)))
}

fn park(publish: impl FnOnce(Wakeup)) {
    let (wakeup, parked) = mpsc::channel();
    publish(wakeup);
    parked.recv().unwrap();
}

fn wake(wakeups: impl IntoIterator<Item = Wakeup>) {
    wakeups.into_iter().for_each(|wakeup| wakeup.send(()).unwrap());
}

fn send(channel: &Channel, value: u32) -> bool {
    let mut state = channel.lock().unwrap();
    match state.send(value) {
        Sent::Done(woken) => wake(woken),
        Sent::Closed(_) => return false,
        Sent::Full(value) => {
            let (ticket, (wakeup, parked)) = (Ticket::new(Parcel::Value(value)), mpsc::channel());
            // SAFETY: the waiter is new.
            unsafe { state.enqueue(Side::Send, &ticket, Who::Alone(wakeup)) };
            drop(state);
            parked.recv().unwrap();
            // SAFETY: it has been completed.
            return matches!(unsafe { ticket.redeem() }, Parcel::Empty);
        }
    }
    true
}

fn close(channel: &Channel) {
    while let Some(woken) = { channel.lock().unwrap().close() } {
        wake(woken);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Did {
    Send,
    Receive(u32),
    Fail,
}

/// Completes a case, given what it was left.
fn finish(channel: &Channel, parcel: Parcel<u32, Wakeup>, value: u32) -> Option<Did> {
    Some(match parcel {
        Parcel::Value(value) => Did::Receive(value),
        Parcel::Closed | Parcel::Permit(Permit::Closed) => Did::Fail,
        Parcel::Permit(Permit::Receiver(receiver)) => {
            wake(receiver.complete(Parcel::Value(value)));
            Did::Send
        }
        Parcel::Permit(Permit::Slot) => {
            let (unsent, woken) = channel.lock().unwrap().use_slot(Some(value));
            wake(woken.into_iter().flatten());
            unsent.map_or(Did::Send, |_| Did::Fail)
        }
        Parcel::Empty | Parcel::Promise => return None,
    })
}

fn poll(channel: &Channel, side: Side) -> Parcel<u32, Wakeup> {
    if side == Side::Send {
        return channel.lock().unwrap().reserve().map_or(Parcel::Empty, Parcel::Permit);
    }
    let received = channel.lock().unwrap().receive(|| true);
    match received {
        Received::Value(value, woken) => {
            wake(woken);
            Parcel::Value(value)
        }
        Received::Closed => Parcel::Closed,
        Received::Empty | Received::Coming => Parcel::Empty,
        Received::Promised(sender) => {
            let ticket = Ticket::new(Parcel::Empty);
            // SAFETY: the waiter is new, and is redeemed after its wake-up.
            unsafe {
                park(|wakeup| {
                    wake(sender.complete(Parcel::Permit(Permit::Receiver(ticket.claim(wakeup)))))
                });
                ticket.redeem()
            }
        }
    }
}

/// Any send case sends `value`.
fn select(cases: &[(&Channel, Side)], value: u32) -> Did {
    loop {
        if let Some(did) =
            cases.iter().find_map(|&(channel, side)| finish(channel, poll(channel, side), value))
        {
            return did;
        }
        let (selection, mut tickets) = (Selection::default(), Vec::new());
        // SAFETY: as in the kernel: withdrawal follows our own claim or the wait's end.
        let parcels: Vec<_> = unsafe {
            let all_registered = cases.iter().all(|&(channel, side)| {
                let mut state = channel.lock().unwrap();
                let must_wait = !state.looks_ready(side, &selection);
                if must_wait {
                    let parcel = if side == Side::Send { Parcel::Promise } else { Parcel::Empty };
                    state.enqueue(
                        side,
                        tickets.push_mut(Ticket::new(parcel)),
                        Who::Selecting((&selection).into()),
                    );
                }
                must_wait
            });
            if all_registered || !selection.claim() {
                park(|wakeup| wake(selection.park(wakeup)));
            }
            let withdraw = |(&(channel, side), ticket): (&(&Channel, Side), _)| {
                channel.lock().unwrap().withdraw(side, &ticket);
                ticket.redeem()
            };
            cases.iter().zip(tickets).map(withdraw).collect()
        };
        let done: Vec<_> = cases
            .iter()
            .zip(parcels)
            .filter_map(|(case, parcel)| finish(case.0, parcel, value))
            .collect();
        match done[..] {
            [] => thread::yield_now(),
            [did] => return did,
            _ => panic!("two cases took effect"),
        }
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

#[test]
fn parking_and_finishing_in_either_order_wake_exactly_once() {
    loom::model(|| {
        let selection = Arc::new(Selection::<u8>::default());
        let source = |selection: Arc<Selection<u8>>| {
            thread::spawn(move || {
                // SAFETY: only the winner of the claim finishes.
                selection.claim().then(|| unsafe { Selection::finish(&*selection) })
            })
        };
        let sources = [source(selection.clone()), source(selection.clone())];
        // SAFETY: called once.
        let kept = unsafe { selection.park(7) };
        let winners: Vec<_> =
            sources.into_iter().filter_map(|source| source.join().unwrap()).collect();
        assert!(matches!((kept, &winners[..]), (Some(7), [None]) | (None, [Some(7)])));
    });
}

#[test]
fn of_two_senders_a_select_takes_exactly_one() {
    check(|| {
        let (a, b) = (channel(0), channel(0));
        let senders = [(a.clone(), 1), (b.clone(), 2)]
            .map(|(channel, value)| thread::spawn(move || send(&channel, value)));
        let did = select(&[(&a, Side::Receive), (&b, Side::Receive)], 0);
        close(&a);
        close(&b);
        let sent = senders.map(|sender| sender.join().unwrap());
        assert_eq!(sent, [did == Did::Receive(1), did == Did::Receive(2)]);
    });
}

#[test]
fn crossed_selects_pair_up_exactly_once() {
    check(|| {
        let (a, b) = (channel(0), channel(0));
        let (other_a, other_b) = (a.clone(), b.clone());
        let other =
            thread::spawn(move || select(&[(&other_b, Side::Send), (&other_a, Side::Receive)], 2));
        let did = (select(&[(&a, Side::Send), (&b, Side::Receive)], 1), other.join().unwrap());
        assert!(
            matches!(did, (Did::Send, Did::Receive(1)) | (Did::Receive(2), Did::Send)),
            "{did:?}"
        );
    });
}

#[test]
fn a_reserved_place_and_a_close_lose_and_double_nothing() {
    check(|| {
        let channel = channel(1);
        let (lazy, eager) = (channel.clone(), channel.clone());
        let lazy = thread::spawn(move || select(&[(&lazy, Side::Send)], 1) == Did::Send);
        let eager = thread::spawn(move || send(&eager, 2));
        let receive = || select(&[(&channel, Side::Receive)], 0);
        let first = receive();
        close(&channel);
        let received = [first, receive(), receive()];
        let count = |value| received.iter().filter(|&&did| did == Did::Receive(value)).count();
        assert_eq!(
            [count(1), count(2)],
            [lazy, eager].map(|sender| usize::from(sender.join().unwrap()))
        );
    });
}
