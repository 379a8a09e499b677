//! Less common shapes of work, in nanoseconds an operation.

use crate::measure::{per_operation, producer, sum_of_workers};
use bench_catalog::work::{block, scramble, sleeper_offset, sum_below};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::channel;
use tokio::sync::{RwLock, Semaphore};
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{StreamExt, StreamMap};

pub async fn message_256(messages: u64) -> f64 {
    per_operation(messages, async {
        let (sender, mut receiver) = channel::<[u64; 32]>(128);
        tokio::spawn(async move {
            for value in 0..messages {
                sender.send([value; 32]).await.unwrap();
            }
        });
        let mut sum = 0;
        while let Some(message) = receiver.recv().await {
            sum += message.iter().sum::<u64>();
        }
        assert_eq!(sum, 32 * sum_below(messages));
    })
    .await
}

pub async fn select_64(size: u64) -> f64 {
    let each = size.div_ceil(64);
    per_operation(64 * each, async {
        let streams = (0..64).map(|index| (index, ReceiverStream::new(producer(each))));
        let sum = StreamMap::from_iter(streams).fold(0, |sum, (_, value)| sum + value).await;
        assert_eq!(sum, 64 * sum_below(each));
    })
    .await
}

/// Counts falling asleep and waking, but not the wait between, when all are asleep.
pub async fn sleepers(count: u64) -> f64 {
    let mut wait = Duration::from_micros(10 * count);
    loop {
        let (start, asleep) = (Instant::now(), Arc::new(Semaphore::new(0)));
        let sleeper = |index| {
            let (deadline, asleep) = (start + wait + sleeper_offset(index), asleep.clone());
            tokio::spawn(async move {
                asleep.add_permits(1);
                sleep_until(deadline).await;
                assert!(Instant::now() >= deadline);
            })
        };
        let sleepers: Vec<_> = (0..count).map(sleeper).collect();
        asleep.acquire_many(count as u32).await.unwrap().forget();
        let falling_asleep = start.elapsed();
        for sleeper in sleepers {
            sleeper.await.unwrap();
        }
        if falling_asleep < wait {
            return (falling_asleep + (start + wait).elapsed()).as_nanos() as f64 / count as f64;
        }
        wait = falling_asleep * 3 / 2;
    }
}

pub async fn rwlock(size: u64) -> f64 {
    let writes = size.div_ceil(800);
    per_operation(800 * writes, async {
        let pair = Arc::new(RwLock::new((0, 0)));
        let worker = || {
            let pair = pair.clone();
            async move {
                let mut consistent = 0;
                for _ in 0..writes {
                    for _ in 0..99 {
                        let pair = pair.read().await;
                        consistent += u64::from(pair.0 == pair.1);
                    }
                    let mut pair = pair.write().await;
                    *pair = (pair.0 + 1, pair.1 + 1);
                }
                consistent
            }
        };
        assert_eq!(sum_of_workers(8, worker).await, 8 * 99 * writes);
        assert_eq!(pair.read().await.0, 8 * writes);
    })
    .await
}

pub async fn allocate(size: u64) -> f64 {
    let batches = size.div_ceil(64);
    per_operation(64 * batches, async {
        let (sender, mut receiver) = channel::<Vec<Vec<u8>>>(16);
        tokio::spawn(async move {
            for _ in 0..batches {
                sender.send((0..64).map(block).collect()).await.unwrap();
            }
        });
        let mut sum = 0;
        while let Some(batch) = receiver.recv().await {
            sum += batch.into_iter().map(|block| u64::from(block[0])).sum::<u64>();
        }
        assert_eq!(sum, 64 * batches);
    })
    .await
}

pub async fn fan_out(size: u64) -> f64 {
    let each = size.div_ceil(64);
    let (expected, worker) = (64 * scramble(each), || async move { scramble(each) });
    per_operation(64 * each, async { assert_eq!(sum_of_workers(64, worker).await, expected) }).await
}
