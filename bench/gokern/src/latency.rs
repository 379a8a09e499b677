//! How long things take while other goroutines hold the Ps, in microseconds.

use crate::measure::{beside, micros, time};
use gokern::Builder;
use gokern::prelude::*;

pub fn wake_50ms(samples: u64) -> Vec<f64> {
    beside(1, || {}, || lateness(Duration::from_millis(50), samples))
}

pub fn sleep_100us(samples: u64) -> Vec<f64> {
    lateness(Duration::from_micros(100), samples)
}

pub fn urgent_1ms(samples: u64) -> Vec<f64> {
    let sleeper = move || lateness(Duration::from_millis(1), samples);
    beside(4, || {}, || Builder::new().urgent().go(sleeper).join())
}

pub fn stw(samples: u64) -> Vec<f64> {
    beside(1, || {}, || pauses(samples))
}

pub fn stw_clear(samples: u64) -> Vec<f64> {
    let memory = sync::Mutex::new(vec![1_u8; 256 << 20]);
    let pauses = beside(1, || memory.lock().fill(0), || pauses(samples));
    assert_eq!(memory.lock().last(), Some(&0));
    pauses
}

fn lateness(duration: Duration, samples: u64) -> Vec<f64> {
    let late = |_| time(|| sleep(duration)).checked_sub(duration).expect("a sleep ended early");
    (0..samples).map(late).map(micros).collect()
}

fn pauses(samples: u64) -> Vec<f64> {
    let before = runtime::stats();
    let pause = |_| {
        // Lets the other goroutine get back to its work.
        sleep(Duration::from_millis(1));
        micros(time(|| runtime::stop_the_world(|| {})))
    };
    let pauses = (0..samples).map(pause).collect();
    assert!((runtime::stats() - before).pauses >= samples);
    pauses
}
