//! What the workloads share.

use std::time::Instant;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

/// Nanoseconds for each of `operations`.
pub async fn per_operation(operations: u64, work: impl Future<Output = ()>) -> f64 {
    let start = Instant::now();
    work.await;
    start.elapsed().as_nanos() as f64 / operations as f64
}

/// A channel of capacity 16, on which a new task sends `0..count`.
pub fn producer(count: u64) -> mpsc::Receiver<u64> {
    let (sender, receiver) = mpsc::channel(16);
    tokio::spawn(async move {
        for value in 0..count {
            sender.send(value).await.unwrap();
        }
    });
    receiver
}

/// Runs `work` as `count` tasks, and adds up their results.
pub async fn sum_of_workers<F>(count: u64, work: impl Fn() -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let workers: Vec<JoinHandle<u64>> = (0..count).map(|_| tokio::spawn(work())).collect();
    let mut sum = 0;
    for worker in workers {
        sum += worker.await.unwrap();
    }
    sum
}
