//! The search for leaked goroutines. It is a program of its own, since a pointer that another test
//! has left behind can hide a leak.

#![no_std]

#[path = "../support/mod.rs"]
mod support;

use crate::support::{hoard, in_parallel, start, us, wait_until};
use core::mem::{forget, replace};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use gokern::gc::Gc;
use gokern::prelude::*;
use gokern::sync::{Condvar, Mutex, RwLock, Semaphore, WaitGroup};

/// Runs `work` on a stack that is gone afterwards, with any pointer left on it.
fn run_on_temporary_stack<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // A stack of this size is never reused.
    gokern::Builder::new().stack_limit(8 << 20).go(work).join()
}

/// Starts goroutines from one that then ends, and lists what the leaked ones wait for.
fn find_new_leaks(set_up: impl FnOnce() + Send + 'static) -> Vec<String> {
    runtime::set_gomaxprocs(1);
    let earlier = Vec::from_iter(runtime::leaked_goroutines().iter().map(|leak| leak.id));
    run_on_temporary_stack(set_up);
    let new = runtime::leaked_goroutines().into_iter().filter(|leak| !earlier.contains(&leak.id));
    new.map(|leak| leak.waits_for).collect()
}

/// Requires that none of the goroutines that `set_up` starts is accused, by a search that works.
#[track_caller]
fn assert_no_leaks(set_up: impl FnOnce() + Send + 'static) {
    let leaks = find_new_leaks(|| {
        // A stale pointer whose low byte has been overwritten can hide a neighbour, but not all.
        (0..4).for_each(|_| _ = start(|| select! {}));
        set_up();
    });
    assert!((1..=4).contains(&leaks.len()), "{leaks:?}");
    assert!(leaks.iter().all(|wait| wait == "select (no cases)"), "{leaks:?}");
}

#[inline(never)]
fn receive_for_ever() {
    let (_tx, rx) = chan::<()>(0);
    black_box(rx.recv()).unwrap();
}

#[test]
fn each_kind_of_wait_can_leak() {
    let leaks = find_new_leaks(|| {
        start(receive_for_ever);
        let (tx, rx) = chan(0);
        start(move || tx.send(1));
        forget(rx);
        start(|| {
            let (one, other) = (chan::<()>(0), chan::<()>(1));
            select! { recv(one.1) -> _ => {}, recv(other.1) -> _ => {} }
        });
        start(|| {
            let lock = Mutex::new(());
            drop((lock.lock(), lock.lock()));
        });
        let lock = Arc::new(RwLock::new(()));
        forget(lock.write());
        start(move || drop(lock.read()));
        start(|| drop(Condvar::new().wait(Mutex::new(()).lock())));
        start(|| drop(Semaphore::new(0).acquire()));
        let group = WaitGroup::new();
        group.add(1);
        start(move || group.wait());
    });
    let expected = [
        "chan receive",
        "chan send",
        "select",
        "Mutex::lock",
        "RwLock::read",
        "Condvar::wait",
        "Semaphore::acquire",
        "WaitGroup::wait",
    ];
    assert_eq!(leaks, expected);
}

#[test]
fn a_leak_has_its_name_spawn_site_and_backtrace_though_its_handle_is_kept() {
    runtime::set_gomaxprocs(1);
    let (handle, line) = (gokern::Builder::new().name("lost").go(receive_for_ever), line!());
    let handles = black_box(vec![handle]);
    start(|| ());
    let [leak] = &runtime::leaked_goroutines()[..] else { panic!("expected one leak") };
    assert_eq!((leak.id, leak.name.as_deref()), (handles[0].id(), Some("lost")));
    assert_eq!((leak.spawned_at.file(), leak.spawned_at.line()), (file!(), line));
    let report = leak.to_string();
    assert!(
        report.contains("\"lost\" [chan receive]") && report.contains("receive_for_ever\n"),
        "{report}"
    );
}

#[test]
fn those_that_wait_only_for_each_other_have_leaked() {
    let leaks = find_new_leaks(|| {
        let ((to_one, one), (to_other, other)) = (chan::<()>(0), chan::<()>(0));
        start(move || one.recv().map(|()| to_other.send(())));
        let second = start(move || other.recv().map(|()| to_one.send(())));
        start(move || second.join());
    });
    assert_eq!(leaks, ["chan receive", "chan receive", "JoinHandle::join"]);
}

#[test]
fn what_statics_and_clocks_can_wake_has_not() {
    static LOCK: Mutex<()> = Mutex::new(());
    static SENDERS: Mutex<Vec<Sender<()>>> = Mutex::new(Vec::new());
    static IN_AN_OBJECT: Mutex<Option<Gc<Gc<Semaphore>>>> = Mutex::new(None);
    assert_no_leaks(|| {
        let hour = Duration::from_secs(3600);
        let waiter = sender_with_waiter;
        forget(LOCK.lock());
        start(|| drop(LOCK.lock()));
        SENDERS.lock().push(waiter());
        // Through one that is blocked itself.
        let ((tx, rx), next) = (chan::<()>(0), waiter());
        start(move || rx.recv().map(|()| next.send(())));
        SENDERS.lock().push(tx);
        let semaphore = Gc::new(Semaphore::new(0));
        *IN_AN_OBJECT.lock() = Some(Gc::new(semaphore.clone()));
        start(move || drop(semaphore.acquire()));
        // Its destructor will close the channel.
        Gc::new(waiter());

        let (by_sleeper, by_timer) = (waiter(), waiter());
        start(move || (sleep(hour), drop(by_sleeper)));
        time::after_func(hour, move || _ = by_timer.send(()));
        start(move || time::after(hour).recv());
        start(move || chan::<()>(0).1.recv_timeout(hour));
        start(move || Context::background().with_timeout(hour).0.done().recv());
        // A lock on the stack of one that waits for the end of its scope.
        start(move || {
            let lock = Mutex::new(());
            scope(|s| {
                s.go(|| drop(lock.lock()));
                s.go(|| drop((lock.lock(), sleep(hour))));
            });
        });
        (0..5).for_each(|_| yield_now());
    });
}

#[test]
fn a_receiver_that_a_blocked_select_has_claimed_has_not() {
    let leaks = find_new_leaks(|| {
        let (tx, rx) = chan::<()>(0);
        start(move || rx.recv());
        start(move || select! { send(tx, sleep(Duration::from_secs(3600))) -> _ => {} });
    });
    assert_eq!(leaks, [""; 0]);
}

#[test]
fn packed_stacks_are_traced_where_they_are() {
    const COUNT: usize = 3000;
    runtime::set_gomaxprocs(1);
    let (_blocks, (tx, mut rx)) = (hoard(32), chan::<()>(0));
    for _ in 0..COUNT {
        let (next_tx, next_rx) = chan(0);
        let from = core::mem::replace(&mut rx, next_rx);
        start(move || from.recv().map(|()| next_tx.send(())));
    }
    assert_eq!(find_new_leaks(|| _ = start(receive_for_ever)), ["chan receive"]);
    assert!(runtime::memory().stacks < COUNT * 8192 / 2, "{:?}", runtime::memory());
    tx.send(()).unwrap();
    rx.recv().unwrap();
}

#[test]
fn working_goroutines_are_never_accused() {
    let (must_end, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
    let round = || {
        let ((tx, rx), lock, changed) = (chan(0), Mutex::new(0), Condvar::new());
        scope(|s| {
            for _ in 0..3 {
                s.go(|| drop(changed.wait_while(lock.lock(), |count| *count == 0)));
                s.go(|| select! { send(tx, yield_now()) -> _ => {} });
                s.go(|| go(|| sleep(us(20))).join());
            }
            rx.iter().take(3).for_each(|()| *lock.lock() += 1);
            changed.notify_all();
        });
        rounds.fetch_add(1, SeqCst);
    };
    scope(|s| {
        s.go(|| {
            in_parallel(4, |_| {
                while !must_end.load(SeqCst) {
                    round();
                }
            })
        });
        for _ in 0..40 {
            let before = rounds.load(SeqCst);
            wait_until(|| rounds.load(SeqCst) > before);
            let leaks = runtime::leaked_goroutines();
            assert!(leaks.is_empty(), "{}", leaks[0]);
        }
        must_end.store(true, SeqCst);
    });
}

fn sender_with_waiter() -> Sender<()> {
    let (tx, rx) = chan(0);
    start(move || rx.recv());
    tx
}

static MUST_END: AtomicBool = AtomicBool::new(false);
static HOLDER_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Spins, with the bytes of `pointer` in separate stack slots.
fn hold_in_pieces<T: Send + 'static>(pointer: &mut Option<T>) {
    assert_eq!(size_of::<T>(), 8);
    let mut pieces = [0_u16; 8];
    for (index, piece) in pieces.iter_mut().enumerate() {
        // SAFETY: the pointer is forgotten, and zero is `None`.
        *piece = unsafe { core::ptr::from_mut(pointer).cast::<u8>().add(index).replace(0) }.into();
        black_box((&mut *pointer, piece));
    }
    HOLDER_COUNT.fetch_add(1, SeqCst);
    while !MUST_END.load(SeqCst) {
        black_box(&pieces);
    }
}

#[test]
fn a_pointer_in_pieces_is_found() {
    assert_no_leaks(|| {
        // A stale copy of a pointer can make up for one or two.
        let create = || {
            (Box::new(Some(sender_with_waiter())), Box::new(Some(Box::new(sender_with_waiter()))))
        };
        for (mut sender, mut boxed) in run_on_temporary_stack(move || [(); 3].map(|()| create())) {
            go(move || hold_in_pieces(&mut sender));
            go(move || hold_in_pieces(&mut boxed));
        }
        wait_until(|| HOLDER_COUNT.load(SeqCst) == 6);
    });
    MUST_END.store(true, SeqCst);
}

#[test]
fn a_sender_in_a_block_that_is_being_moved_is_found() {
    assert_no_leaks(|| {
        let mut senders =
            run_on_temporary_stack(|| Vec::from_iter((0..4).map(|_| sender_with_waiter())));
        go(move || {
            while !MUST_END.load(SeqCst) {
                senders.reserve_exact(1 << 18);
                senders.shrink_to(1 << 17);
            }
        });
    });
    for _ in 0..100 {
        sleep(us(30));
        assert!(runtime::leaked_goroutines().iter().all(|leak| leak.waits_for != "chan receive"));
    }
    MUST_END.store(true, SeqCst);
}

/// The search's list of pending blocks grows through the slot that `stale_address` names.
#[test]
fn a_stale_pointer_to_the_searchs_own_tables_is_harmless() {
    let mut entries = Vec::with_capacity(600_000);
    let stale_address = {
        let mut buffers = [Vec::<u8>::new(), Vec::new()];
        for size in [1 << 20, 2 << 20, 4 << 20] {
            buffers.iter_mut().for_each(|buffer| black_box(buffer).reserve_exact(size));
        }
        buffers[0].as_ptr().addr()
    };
    entries.extend((0..600_000).map(|_| (Box::new([1_u8; 512]), stale_address)));
    assert_no_leaks(|| {});
    black_box(&entries);
}

/// The optimizer splits these pointers itself.
#[test]
fn a_sender_that_bytes_lie_over_is_found() {
    type Senders = Result<(Sender<()>, Sender<()>), [u8; 15]>;
    /// With no call that could panic, nothing needs the value's address.
    #[inline(never)]
    fn take_out(slot: &mut Senders, other: &mut Senders) -> u8 {
        let value = replace(slot, replace(other, Err([0; _])));
        let byte = if let Err(bytes) = &value { bytes.iter().product() } else { 0 };
        HOLDER_COUNT.fetch_add(1, SeqCst);
        while !MUST_END.load(SeqCst) {
            core::hint::spin_loop();
        }
        forget(replace(other, value));
        byte
    }
    assert_no_leaks(|| {
        let senders = || Ok((sender_with_waiter(), sender_with_waiter()));
        for mut slot in run_on_temporary_stack(move || [(); 4].map(|()| Box::new(senders()))) {
            let mut other = Box::new(Err([1; _]));
            go(move || take_out(black_box(&mut slot), black_box(&mut other)));
        }
        wait_until(|| HOLDER_COUNT.load(SeqCst) == 4);
    });
    MUST_END.store(true, SeqCst);
}

#[test]
fn a_sender_in_a_packed_struct_is_found() {
    #[repr(C, packed)]
    struct Packed(u8, Sender<()>);
    static HOLDERS: Mutex<Vec<Packed>> = Mutex::new(Vec::new());
    assert_no_leaks(|| (0..8).for_each(|_| HOLDERS.lock().push(Packed(0, sender_with_waiter()))));
}

#[test]
fn leaks_are_found_beside_a_spinner_with_random_bytes_on_its_stack() {
    let leaks = find_new_leaks(|| {
        (0..4).for_each(|_| _ = start(receive_for_ever));
        go(|| {
            let (mut buffer, mut random) = ([0_u8; 4096], fastrand::Rng::with_seed(3));
            random.fill(&mut buffer);
            HOLDER_COUNT.fetch_add(1, SeqCst);
            while !MUST_END.load(SeqCst) {
                black_box(&buffer);
            }
        });
        wait_until(|| HOLDER_COUNT.load(SeqCst) == 1);
    });
    MUST_END.store(true, SeqCst);
    assert_eq!(leaks, ["chan receive"; 4]);
}
