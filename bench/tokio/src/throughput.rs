//! The scheduler's and the channels' common paths, in nanoseconds an operation.

use crate::measure::{per_operation, producer, sum_of_workers};
use bench_catalog::work::sum_below;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::sync::mpsc::{Receiver, Sender, channel};

pub async fn yielding(size: u64) -> f64 {
    let each = size.div_ceil(4);
    let worker = || async move {
        let mut yields = 0;
        for _ in 0..each {
            tokio::task::yield_now().await;
            yields += 1;
        }
        yields
    };
    per_operation(4 * each, async { assert_eq!(sum_of_workers(4, worker).await, 4 * each) }).await
}

/// A new task passes on each value, plus one.
fn relay(mut input: Receiver<u64>) -> Receiver<u64> {
    let (sender, output) = channel(1);
    tokio::spawn(async move {
        while let Some(value) = input.recv().await {
            sender.send(value + 1).await.unwrap();
        }
    });
    output
}

/// Sends a token through a chain of `relays`, `laps` times.
async fn circulate(relays: u64, laps: u64) {
    let (first, receiver) = channel(1);
    let mut last = (0..relays).fold(receiver, |input, _| relay(input));
    let mut token = 0;
    for _ in 0..laps {
        first.send(token).await.unwrap();
        token = last.recv().await.unwrap();
    }
    assert_eq!(token, laps * relays);
    drop(first);
    assert_eq!(last.recv().await, None);
}

/// Tokio has no rendezvous channel; capacity 1 is the nearest.
pub async fn pingpong(trips: u64) -> f64 {
    per_operation(trips, circulate(1, trips)).await
}

pub async fn ring(tasks: u64) -> f64 {
    per_operation(20 * tasks, circulate(tasks, 20)).await
}

pub async fn spawn(size: u64) -> f64 {
    let waves = size.div_ceil(100);
    per_operation(100 * waves, async {
        for _ in 0..waves {
            assert_eq!(sum_of_workers(100, || async { 1 }).await, 100);
        }
    })
    .await
}

pub async fn skynet(size: u64) -> f64 {
    fn spawn_node(parent: Sender<u64>, first: u64, leaves: u64) {
        tokio::spawn(async move {
            if leaves == 1 {
                return parent.send(first).await.unwrap();
            }
            let (sender, mut sums) = channel(10);
            for child in 0..10 {
                spawn_node(sender.clone(), first + child * leaves / 10, leaves / 10);
            }
            let mut sum = 0;
            for _ in 0..10 {
                sum += sums.recv().await.unwrap();
            }
            parent.send(sum).await.unwrap();
        });
    }

    let leaves = 10_u64.pow(size.ilog10());
    per_operation((10 * leaves - 1) / 9, async {
        let (sender, mut sum) = channel(1);
        spawn_node(sender, 0, leaves);
        assert_eq!(sum.recv().await, Some(sum_below(leaves)));
    })
    .await
}

/// Tokio has no channel with several receivers, so this is flume's.
pub async fn mpmc(size: u64) -> f64 {
    let each = size.div_ceil(4);
    per_operation(4 * each, async {
        let (sender, values) = flume::bounded(128);
        for sender in std::iter::repeat_n(sender, 4) {
            tokio::spawn(async move {
                for value in 0..each {
                    sender.send_async(value).await.unwrap();
                }
            });
        }
        let receiver = || {
            let values = values.clone();
            async move {
                let mut sum = 0;
                while let Ok(value) = values.recv_async().await {
                    sum += value;
                }
                sum
            }
        };
        assert_eq!(sum_of_workers(4, receiver).await, 4 * sum_below(each));
    })
    .await
}

pub async fn select(size: u64) -> f64 {
    let each = size.div_ceil(4);
    per_operation(4 * each, async {
        let [mut a, mut b, mut c, mut d] = [each; 4].map(producer);
        let mut sum = 0;
        for _ in 0..4 * each {
            sum += tokio::select! {
                Some(value) = a.recv() => value,
                Some(value) = b.recv() => value,
                Some(value) = c.recv() => value,
                Some(value) = d.recv() => value,
            };
        }
        assert_eq!(sum, 4 * sum_below(each));
    })
    .await
}

pub async fn mutex(size: u64) -> f64 {
    let each = size.div_ceil(8);
    per_operation(8 * each, async {
        let counter = Arc::new(Mutex::new(0));
        let worker = || {
            let counter = counter.clone();
            async move {
                for _ in 0..each {
                    *counter.lock().await += 1;
                }
                each
            }
        };
        let increments = sum_of_workers(8, worker).await;
        assert_eq!(*counter.lock().await, increments);
    })
    .await
}

/// Tokio has no contexts. A sleep is registered when it is first polled.
pub async fn timeout(sleeps: u64) -> f64 {
    per_operation(sleeps, async {
        for _ in 0..sleeps {
            let mut sleep = pin!(tokio::time::sleep(Duration::from_hours(1)));
            assert!(
                poll_fn(|context| Poll::Ready(sleep.as_mut().poll(context))).await.is_pending()
            );
        }
    })
    .await
}
