//! Every feature but the network at once, chosen by a seed, under a storm of IPIs and
//! pauses and on little memory. `docs/testing.md` lists the settings.
//!
//! A run is a series of bouts. In each, workers go through ordeals that check their own
//! results. After each, memory must be back at its level.

#![no_std]

#[path = "../support/mod.rs"]
mod support;

mod ordeals;
mod progress;
mod storm;
mod verdict;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use fastrand::Rng;
use gokern::hw::DmaBuffer;
use gokern::prelude::*;
use gokern::runtime::debug;
use gokern::{Builder, gc};
use ordeals::{Common, ORDEALS};
use progress::{BYSTANDERS, Progress};
use support::wait_until;
use verdict::check;

const WORKERS: usize = 8;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn everything_at_once() {
    let seed = setting("SEED", 1);
    verdict::name_on_failure(seed);
    gc::debug::set_poison(true);
    let _hoard = hoard();
    // The first view makes the trace's rings, which stay.
    drop(storm::watches().then(|| debug::LiveView::open("")));

    let (mut random, start, mut first_level) = (Rng::with_seed(seed), Instant::now(), None);
    let (bouts, preemptions) = (setting("BOUTS", 2), setting("PREEMPTIONS", 0));
    let mut done = 0;
    while done < bouts || runtime::stats().async_preemptions < preemptions {
        done += 1;
        bout(random.fork(), done == setting("SABOTAGE", 0));
        let level = Level::now();
        level.check_against(*first_level.get_or_insert(level));
    }
    let stats = runtime::stats();
    println!("{done} bouts in {:?}: {stats:?}", start.elapsed());
    println!(
        "survived: preemptions={} pauses={} collections={} packings={} stall={}",
        stats.async_preemptions,
        stats.pauses,
        gc::stats().collections,
        ordeals::PACKINGS.load(SeqCst),
        progress::WORST.load(SeqCst),
    );
}

/// Leaves so little memory that stacks are packed. Collections do not scan what it takes.
fn hoard() -> Vec<DmaBuffer> {
    // The collector wants a share of the whole.
    let spared = (runtime::memory().total / 16).max(10 << 20);
    let take = || (runtime::memory().free > spared).then(|| DmaBuffer::new(256 << 10).unwrap());
    core::iter::from_fn(take).collect()
}

fn bout(mut random: Rng, is_sabotaged: bool) {
    let (common, progress) = (&Common::default(), &Progress::new(WORKERS + BYSTANDERS.len()));
    let (rounds, is_over) = (setting("ROUNDS", 15), &AtomicBool::new(false));
    // Urgent goroutines keep the scheduler off some of its ordinary paths.
    let has_urgent = random.u8(..4) != 0;
    let named = |name: &str, number| Builder::new().name(format!("{name} {number}"));
    let last_p = runtime::num_cpu() - 1;
    scope(|s| {
        let storm_random = random.fork();
        named("storm", 0).go_scoped(s, || storm::rage(storm_random, progress, is_over));
        if has_urgent {
            let random = random.fork();
            named("heckler", 0).urgent().go_scoped(s, || storm::heckle(random, is_over));
        }
        for (number, step) in BYSTANDERS.into_iter().enumerate() {
            let builder = named("bystander", number);
            let builder = if random.u8(..3) == 0 { builder.pin(last_p) } else { builder };
            builder.go_scoped(s, move || progress.repeat(WORKERS + number, is_over, step));
        }
        let worker = |number| {
            let (mut random, builder) = (random.fork(), named("worker", number));
            let builder = match number {
                0 if has_urgent => builder.urgent(),
                1 => builder.pin(last_p),
                _ => builder,
            };
            builder.go_scoped(s, move || {
                for _ in 0..rounds {
                    random.choice(ORDEALS).unwrap()(&mut random, common);
                    progress.note(number);
                }
                progress.excuse(number);
            })
        };
        let workers: Vec<_> = (0..WORKERS).map(worker).collect();
        if is_sabotaged {
            wait_until(|| common.damage_a_block());
        }
        workers.into_iter().for_each(|worker| worker.join());
        is_over.store(true, SeqCst);
    });
    common.check();
}

/// What is in use between bouts.
#[derive(Clone, Copy, Debug)]
struct Level {
    heap: debug::LiveBlocks,
    stacks: usize,
    collected: usize,
}

impl Level {
    fn now() -> Self {
        wait_until(|| runtime::num_goroutine() == 2);
        runtime::gc();
        gc::wait_for_destructors();
        support::free_idle_stacks();
        let stacks = runtime::memory().stacks;
        Self { heap: debug::live_blocks(), stacks, collected: gc::stats().live }
    }

    /// The slack is for each P's caches and timer heap, and for the four lists that stay shared.
    fn check_against(self, first: Self) {
        const CACHED_STACKS: usize = 64 * (20 << 10);
        let cores = runtime::num_cpu();
        let is_level = self.heap.count <= first.heap.count + 20 + 5 * cores
            && self.heap.bytes <= first.heap.bytes + cores * (64 << 10)
            && self.stacks <= first.stacks + cores * CACHED_STACKS
            && self.collected <= first.collected + 4 * 500 * 128;
        check!(is_level, "{first:?} became {self:?}");
    }
}
