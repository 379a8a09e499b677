//! Preemption is not cancellation. A busy loop is preempted again and again, yet it
//! ends only because it looks at its context.

#![no_std]

use gokern::prelude::*;

pub(crate) fn main() {
    runtime::set_gomaxprocs(1);
    let start = Instant::now();
    let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(30));
    let busy = go(move || {
        loop {
            if let Some(error) = context.err() {
                return (error, start.elapsed());
            }
        }
    });

    let mut turns = 0;
    while !busy.is_finished() {
        yield_now();
        turns += 1;
    }
    let (error, elapsed) = busy.join();
    println!("main had {turns} turns; the loop ended after {} ms: {error}", elapsed.as_millis());
}
