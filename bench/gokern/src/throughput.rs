//! The scheduler's and the channels' common paths, in nanoseconds an operation.

use crate::measure::{per_operation, produce, sum_of_workers};
use bench_catalog::work::sum_below;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;

pub fn yielding(size: u64) -> f64 {
    let each = size.div_ceil(4);
    per_operation(4 * each, || {
        let yields = sum_of_workers(4, || (0..each).map(|_| yield_now()).fold(0, |n, ()| n + 1));
        assert_eq!(yields, 4 * each);
    })
}

pub fn pingpong(trips: u64) -> f64 {
    per_operation(trips, || {
        let ((ping, pings), (pong, pongs)) = (chan::<u64>(0), chan(0));
        go(move || pings.iter().for_each(|ball| pong.send(ball + 1).unwrap()));
        let mut ball = 0;
        for _ in 0..trips {
            ping.send(ball).unwrap();
            ball = pongs.recv().unwrap();
        }
        assert_eq!(ball, trips);
    })
}

pub fn spawn(size: u64) -> f64 {
    static RAN: AtomicU64 = AtomicU64::new(0);
    let waves = size.div_ceil(100);
    per_operation(100 * waves, || {
        let wave = sync::WaitGroup::new();
        for _ in 0..waves {
            for _ in 0..100 {
                wave.go(|| _ = RAN.fetch_add(1, Relaxed));
            }
            wave.wait();
        }
        assert_eq!(RAN.swap(0, Relaxed), 100 * waves);
    })
}

pub fn skynet(size: u64) -> f64 {
    fn node(parent: Sender<u64>, first: u64, leaves: u64) {
        if leaves == 1 {
            return parent.send(first).unwrap();
        }
        let (sender, sums) = chan(10);
        for child in 0..10 {
            let sender = sender.clone();
            go(move || node(sender, first + child * leaves / 10, leaves / 10));
        }
        parent.send(sums.iter().take(10).sum()).unwrap();
    }

    let leaves = 10_u64.pow(size.ilog10());
    per_operation((10 * leaves - 1) / 9, || {
        let (sender, sum) = chan(1);
        go(move || node(sender, 0, leaves));
        assert_eq!(sum.recv(), Ok(sum_below(leaves)));
    })
}

pub fn mpmc(size: u64) -> f64 {
    let each = size.div_ceil(4);
    per_operation(4 * each, || {
        let (sender, values) = chan(128);
        (0..4).for_each(|_| produce(sender.clone(), each));
        drop(sender);
        assert_eq!(sum_of_workers(4, || values.iter().sum()), 4 * sum_below(each));
    })
}

pub fn select(size: u64) -> f64 {
    let each = size.div_ceil(4);
    per_operation(4 * each, || {
        // The senders are kept, since a closed channel is always ready.
        let channels = [(); 4].map(|()| chan(16));
        channels.iter().for_each(|(sender, _)| produce(sender.clone(), each));
        let [(_, a), (_, b), (_, c), (_, d)] = &channels;
        let mut sum = 0;
        for _ in 0..4 * each {
            sum += select! {
                recv(a) -> value => value.unwrap(),
                recv(b) -> value => value.unwrap(),
                recv(c) -> value => value.unwrap(),
                recv(d) -> value => value.unwrap(),
            };
        }
        assert_eq!(sum, 4 * sum_below(each));
    })
}

pub fn mutex(size: u64) -> f64 {
    let each = size.div_ceil(8);
    per_operation(8 * each, || {
        let counter = sync::Mutex::new(0);
        scope(|scope| {
            for _ in 0..8 {
                scope.go(|| (0..each).for_each(|_| *counter.lock() += 1));
            }
        });
        assert_eq!(counter.into_inner(), 8 * each);
    })
}

pub fn ring(goroutines: u64) -> f64 {
    const LAPS: u64 = 20;
    per_operation(LAPS * goroutines, || {
        let (first, mut last) = chan::<u64>(1);
        for _ in 0..goroutines {
            let (next, receiver) = chan(1);
            let tokens = core::mem::replace(&mut last, receiver);
            go(move || tokens.iter().for_each(|token| next.send(token + 1).unwrap()));
        }
        let mut token = 0;
        for _ in 0..LAPS {
            first.send(token).unwrap();
            token = last.recv().unwrap();
        }
        assert_eq!(token, LAPS * goroutines);
        drop(first);
        assert!(last.recv().is_err());
    })
}

pub fn timeout(contexts: u64) -> f64 {
    per_operation(contexts, || {
        for _ in 0..contexts {
            let (context, cancel) = Context::background().with_timeout(Duration::from_hours(1));
            cancel.cancel();
            assert!(context.err().is_some());
        }
    })
}
