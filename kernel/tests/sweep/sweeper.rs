//! Preempting one piece of work at each of its instructions in turn.

use crate::probe::{Aim, LEAD, Probe};
use alloc::collections::BTreeSet;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use gokern::Builder;
use gokern::prelude::*;
use gokern::runtime::debug;
use gokern::time::Timer;

/// How one trial ends can make the next one's path a little longer or shorter. So offsets
/// are swept again, in a new order and a little further, while any instruction is missed.
const MAX_PASSES: usize = 10;
const OVERSHOOT: usize = 100;

/// One run of the work.
pub struct Trial<'a> {
    probe: &'a Probe,
    alarm: &'a Timer,
    has_intruded: &'a AtomicBool,
    aim: Aim,
    landed_at: Option<usize>,
}

impl Trial<'_> {
    /// Runs `work` under the timer.
    pub fn expose(&mut self, mut work: impl FnMut()) {
        // The alarm is due when the timer lands, so the handler asks for the P at once.
        self.alarm.reset(LEAD);
        self.landed_at = self.probe.run(self.aim, &mut work);
    }

    /// Returns when this trial's call of the intruder has.
    pub fn wait_for_intruder(&self) {
        while !self.has_intruded.load(SeqCst) {
            yield_now();
        }
    }

    fn finish(self) -> Option<usize> {
        self.wait_for_intruder();
        self.has_intruded.store(false, SeqCst);
        self.landed_at
    }
}

/// Calls `victim` once for each instruction of the work that it exposes. There the timer
/// wakes an urgent goroutine, which calls `intruder` as soon as the kernel lets it.
///
/// It requires that the timer landed on every interruptible instruction of the work's
/// usual path, which the trap flag gives, and prints where it landed.
pub fn sweep(intruder: impl Fn() + Sync, mut victim: impl FnMut(&mut Trial<'_>)) {
    // So that sysmon leaves the timer alone.
    debug::set_threshold(Duration::from_secs(60));
    let (probe, alarm) = (Probe::install(), Timer::new(Duration::from_secs(60)));
    let (has_intruded, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
    scope(|s| {
        Builder::new().name("intruder").urgent().go_scoped(s, || {
            while alarm.channel().recv().is_ok() && !is_over.load(SeqCst) {
                intruder();
                has_intruded.store(true, SeqCst);
            }
        });
        let mut run = |aim| {
            let mut trial = Trial {
                probe: &probe,
                alarm: &alarm,
                has_intruded: &has_intruded,
                aim,
                landed_at: None,
            };
            victim(&mut trial);
            trial.finish()
        };
        let mut step = |_| (run(Aim::Step), probe.interruptible_steps()).1;
        let path = (0..5).map(&mut step).reduce(|usual, steps| &usual & &steps).unwrap();
        let landings: Vec<_> = (0..).map_while(|offset| run(Aim::Offset(offset))).collect();
        let mut offsets: Vec<_> = (0..landings.len() + OVERSHOOT).collect();
        let mut hit = BTreeSet::from_iter(landings);
        for pass in 1..MAX_PASSES {
            if path.is_subset(&hit) {
                break;
            }
            fastrand::Rng::with_seed(pass as u64).shuffle(&mut offsets);
            hit.extend(offsets.iter().filter_map(|&offset| run(Aim::Offset(offset))));
        }
        let missed: Vec<_> = path.difference(&hit).collect();
        assert!(
            !path.is_empty() && missed.is_empty(),
            "of {}, the timer missed {missed:x?}",
            path.len()
        );
        println!(
            "a path of {} instructions; landed on:{}",
            path.len(),
            hit.iter().map(|pc| format!(" {pc:x}")).collect::<String>()
        );
        is_over.store(true, SeqCst);
        alarm.reset(Duration::ZERO);
    });
}
