//! The scheduler on the screen: `gokern run live --display`. It plays by itself until a
//! key is pressed.

#![no_std]

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use gokern::prelude::*;
use gokern::runtime::debug::{self, LiveView};

const HELP: &str = "s  spinner    c  spinner with calls    z  sleeper    w  stop the world    x  clear    p  play    q  quit";

const SCENE: Duration = Duration::from_secs(3);
const HANG: Duration = Duration::from_millis(1200);
const POLL: Duration = Duration::from_millis(20);
const MAX_GOROUTINES: usize = 1000;

struct Show {
    view: LiveView,
    /// Set to end the goroutines that have been added.
    is_over: Arc<AtomicBool>,
}

/// A key has ended the playing.
type Interrupted = char;

/// Public, since the tour ends with it.
pub fn main() {
    let mut show = Show { view: LiveView::open(HELP), is_over: Arc::default() };
    let mut key = 'p';
    while key != 'q' {
        if key == 'p' {
            let Err(pressed) = show.play();
            show.view.set_caption("Over to you. Press p to have it play again.");
            key = pressed;
        } else {
            show.obey(key);
            let Err(pressed) = show.wait_for_key();
            key = pressed;
        }
    }
    show.clear();
}

impl Show {
    fn obey(&mut self, key: char) {
        let caption = match key {
            's' | 'c' | 'z' if runtime::num_goroutine() > MAX_GOROUTINES => {
                "That is enough goroutines."
            }
            's' => {
                self.add(1, spin);
                "Added a spinner that calls nothing: only an IPI can stop it."
            }
            'c' => {
                self.add(1, spin_with_calls);
                "Added a spinner that makes calls: a prologue check can stop it."
            }
            'z' => {
                self.add(1, doze);
                "Added a sleeper."
            }
            'w' => {
                self.view.set_caption("Stopping the world. If a spinner holds that up, press a.");
                pause();
                "Stopped the world for 20 ms."
            }
            'x' => {
                self.clear();
                "Told every goroutine to end."
            }
            _ => return,
        };
        self.view.set_caption(caption);
    }

    fn play(&mut self) -> Result<!, Interrupted> {
        let crowd = runtime::gomaxprocs() + 1;
        loop {
            self.clear();
            debug::set_async_preemption(true);
            debug::set_threshold(Duration::from_millis(10));
            self.add(3, doze);
            self.scene("Sleepers alone: each finds an idle P, and wakes on time.", SCENE)?;

            self.add(crowd, spin_with_calls);
            self.scene(
                "Spinners that make calls: after 10 ms, a poisoned prologue check stops each.",
                SCENE,
            )?;

            self.add(crowd, spin);
            self.scene(
                "Spinners that call nothing: for those, an IPI injects async_preempt.",
                SCENE,
            )?;

            debug::set_threshold(Duration::from_millis(2));
            self.scene("A threshold of 2 ms: shorter slices, and sleepers wait less.", SCENE)?;
            debug::set_threshold(Duration::from_millis(10));

            self.view.set_caption("Stopping the world: every P must first reach a safe point.");
            for _ in 0..6 {
                pause();
                self.wait(SCENE / 8)?;
            }

            self.view.set_caption(
                "asyncpreemptoff=1: a spinner that calls nothing keeps its P, and sleepers starve.",
            );
            let hang = || {
                debug::set_async_preemption(false);
                self.wait(HANG)
            };
            let (waited, _) = debug::with_watchdog(HANG, hang);
            debug::set_async_preemption(true);
            waited?;
            self.scene("IPIs are back on, and everything runs again.", SCENE)?;
        }
    }

    fn scene(&self, caption: &str, duration: Duration) -> Result<(), Interrupted> {
        self.view.set_caption(caption);
        self.wait(duration)
    }

    fn wait(&self, duration: Duration) -> Result<(), Interrupted> {
        let start = Instant::now();
        while start.elapsed() < duration {
            self.view.key().map_or(Ok(()), Err)?;
            sleep(POLL);
        }
        self.view.key().map_or(Ok(()), Err)
    }

    fn wait_for_key(&self) -> Result<!, Interrupted> {
        loop {
            self.wait(SCENE)?;
        }
    }

    fn add(&self, count: usize, work: fn(&AtomicBool)) {
        for _ in 0..count {
            let is_over = self.is_over.clone();
            go(move || work(&is_over));
        }
    }

    fn clear(&mut self) {
        core::mem::take(&mut self.is_over).store(true, Relaxed);
    }
}

fn spin(is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {}
}

fn spin_with_calls(is_over: &AtomicBool) {
    /// It makes a call of its own, so it has a prologue check.
    #[inline(never)]
    fn depth(levels: u32) -> u32 {
        if levels == 0 { 0 } else { black_box(depth(levels - 1)) + 1 }
    }

    while !is_over.load(Relaxed) {
        black_box(depth(black_box(3)));
    }
}

/// Works for 3 ms, so that it shows, and sleeps for 40.
fn doze(is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        work_for(Duration::from_millis(3));
        sleep(Duration::from_millis(40));
    }
}

fn pause() {
    runtime::stop_the_world(|| work_for(Duration::from_millis(20)));
}

fn work_for(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {}
}
