//! A pipeline with fan-out and fan-in. The consumer leaves early, and cancelling one
//! context ends every stage.

#![no_std]

use gokern::prelude::*;

/// Sends each of `items` in a new goroutine, until they or the context end.
fn stage(
    stages: &sync::WaitGroup,
    context: &Context,
    items: impl Iterator<Item = u64> + Send + 'static,
    out: Sender<u64>,
) {
    let context = context.clone();
    stages.go(move || {
        for item in items {
            select! {
                send(out, item) -> _ => {}
                recv(context.done()) -> _ => return,
            }
        }
    });
}

fn main() {
    let (context, cancel) = Context::background().with_cancel();
    let stages = sync::WaitGroup::new();
    let ((to_numbers, numbers), (to_squares, squares)) = (chan(0), chan(0));

    stage(&stages, &context, 1.., to_numbers);
    for _ in 0..4 {
        stage(&stages, &context, numbers.clone().into_iter().map(|n| n * n), to_squares.clone());
    }

    let first: Vec<u64> = squares.iter().take(10).collect();
    println!("ten squares, in order of arrival: {first:?}");
    cancel.cancel();
    stages.wait();
    println!("all five stages have ended");
}
