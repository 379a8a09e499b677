use crate::support::{Spinners, in_parallel, ms, us, work_for};
use gokern::Builder;
use gokern::prelude::*;

#[test]
fn a_pinned_goroutine_stays_through_every_kind_of_switch() {
    let (cores, _spinner, (tx, rx)) = (runtime::num_cpu(), Spinners::new(1), chan(0));
    go(move || while tx.send(()).is_ok() {});
    let pinned = |number: usize| {
        let (p, rx) = (number % cores, rx.clone());
        let builder = Builder::new().pin(p);
        if number < cores { builder.urgent() } else { builder }.go(move || {
            let switches: [&dyn Fn(); 4] =
                [&yield_now, &|| sleep(us(50)), &|| rx.recv().unwrap(), &|| work_for(ms(6))];
            for switch in switches.iter().cycle().take(8) {
                switch();
                assert_eq!(runtime::current_p(), p);
            }
        })
    };
    (0..3 * cores).map(pinned).collect::<Vec<_>>().into_iter().for_each(gokern::JoinHandle::join);
    assert!(recover(|| Builder::new().pin(cores)).unwrap_err().message().contains("cannot pin"));
}

#[test]
fn a_goroutine_pinned_to_a_retired_p_still_runs() {
    let last = runtime::num_cpu() - 1;
    let wait = || {
        while runtime::gomaxprocs() > 1 {
            yield_now();
        }
        yield_now();
        runtime::current_p()
    };
    let handles = [Builder::new().pin(last).go(wait), Builder::new().pin(last).go(wait)];
    sleep(ms(1));
    runtime::set_gomaxprocs(1);
    assert_eq!(handles.map(gokern::JoinHandle::join), [0, 0]);
    assert_eq!(Builder::new().pin(last).urgent().go(runtime::current_p).join(), 0);
}

#[test]
fn urgent_and_ordinary_goroutines_share_locks_exactly() {
    let (mutex, lock) = (sync::Mutex::new(0), sync::RwLock::new(0));
    let work = || {
        for round in 0..400 {
            let mut total = mutex.lock();
            let seen = *black_box(&mut *total);
            (round % 7 == 0).then(yield_now);
            *total = seen + 1;
            drop(total);
            let seen = *lock.read();
            let mut written = lock.write();
            assert!(*written >= seen);
            *written += 1;
            drop(written);
            (round % 50 == 0).then(|| sleep(us(20)));
        }
    };
    in_parallel(6, |number| match number % 3 {
        0 => scope(|s| Builder::new().urgent().go_scoped(s, work).join()),
        1 => scope(|s| Builder::new().pin(0).go_scoped(s, work).join()),
        _ => work(),
    });
    assert_eq!((mutex.into_inner(), lock.into_inner()), (2400, 2400));
}

#[test]
fn a_pinned_goroutine_goes_home_when_its_p_comes_back() {
    let last = runtime::num_cpu() - 1;
    runtime::set_gomaxprocs(1);
    let spinner = Builder::new().pin(last).go(move || while runtime::current_p() != last {});
    Builder::new().pin(0).go(move || runtime::set_gomaxprocs(last + 1)).join();
    spinner.join();
    assert_eq!(runtime::gomaxprocs(), last + 1);
}
