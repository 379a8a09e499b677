//! Three workers share a queue of jobs. A ticker limits the rate, each job has a
//! timeout, and one that panics costs only itself.

#![no_std]

use gokern::log::{info, warn};
use gokern::prelude::*;

/// Stands for a request to a slow and unreliable service.
fn fetch(context: &Context, job: u64) -> Result<u64, String> {
    assert!(job != 7, "the reply is garbled");
    let latency = if job.is_multiple_of(5) { 60_000 } else { job };
    select! {
        recv(time::after(Duration::from_millis(latency))) -> _ => Ok(job * job),
        recv(context.done()) -> _ => Err(context.err().unwrap().to_string()),
    }
}

fn main() {
    let (jobs, queue) = chan(12);
    (1..=12).for_each(|job| jobs.send(job).unwrap());
    jobs.close();

    let limiter = time::Ticker::new(Duration::from_millis(10));
    let squares = sync::Mutex::new(Vec::new());
    let work = || {
        for job in &queue {
            limiter.channel().recv().unwrap();
            let (context, cancel) = Context::background().with_timeout(Duration::from_millis(200));
            let _cancel = cancel.cancel_on_drop();
            match recover(|| fetch(&context, job)) {
                Ok(Ok(square)) => {
                    info!("job {job} gave {square}");
                    squares.lock().push(square);
                }
                Ok(Err(error)) => warn!("job {job} failed: {error}"),
                Err(panic) => warn!("job {job} {panic}"),
            }
        }
    };
    scope(|s| {
        for _ in 0..3 {
            s.go(work);
        }
    });
    println!("{} of 12 jobs succeeded", squares.lock().len());
}
