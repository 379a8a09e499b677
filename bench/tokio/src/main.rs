//! The workloads, for Tokio. Each does the same work as its namesake in `../gokern`.

mod measure;
mod throughput;
mod wide;

use bench_catalog::{READY, SAMPLES, Samples};
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("{READY}");
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [name, procs, size, rounds] = &args[..] else {
        return Err("usage: peer WORKLOAD PROCS SIZE ROUNDS".into());
    };
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(procs.parse()?).enable_time().build()?;
    let size = size.parse()?;
    // Spawned, or the thread that blocks would be one more worker.
    let run = |_| runtime.block_on(runtime.spawn(round(name.clone(), size)));
    let samples: Samples = (0..rounds.parse::<usize>()?).map(run).collect::<Result<_, _>>()?;
    println!("{SAMPLES}{samples}");
    Ok(())
}

async fn round(name: String, size: u64) -> f64 {
    match name.as_str() {
        "yield" => throughput::yielding(size).await,
        "pingpong" => throughput::pingpong(size).await,
        "spawn" => throughput::spawn(size).await,
        "skynet" => throughput::skynet(size).await,
        "mpmc" => throughput::mpmc(size).await,
        "select" => throughput::select(size).await,
        "mutex" => throughput::mutex(size).await,
        "ring" => throughput::ring(size).await,
        "timeout" => throughput::timeout(size).await,
        "message-256" => wide::message_256(size).await,
        "select-64" => wide::select_64(size).await,
        "sleepers" => wide::sleepers(size).await,
        "rwlock" => wide::rwlock(size).await,
        "allocate" => wide::allocate(size).await,
        "fan-out" => wide::fan_out(size).await,
        _ => panic!("Tokio has no workload {name}"),
    }
}
