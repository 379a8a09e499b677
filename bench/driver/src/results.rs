//! What one run measured, and the ratios that follow from it.

use crate::conditions::{Figure, Mode, Server, System};
use bench_catalog::{Samples, named};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Results {
    samples: BTreeMap<(System, Mode, &'static str), Samples>,
    http: BTreeMap<(Server, Figure), Samples>,
    pub failures: Vec<String>,
    pub is_under_kvm: bool,
}

/// How many times smaller gokern's cost is than another's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    /// Of the medians.
    pub middle: f64,
    /// Of the other's lower quartile to gokern's upper.
    pub low: f64,
    /// Of the other's upper quartile to gokern's lower.
    pub high: f64,
}

impl Results {
    /// Pools the samples with those of earlier boots.
    pub fn add(&mut self, system: System, mode: Mode, name: &'static str, new: &Samples) {
        let pool = self.samples.entry((system, mode, name)).or_default();
        *pool = pool.values().iter().chain(new.values()).copied().collect();
    }

    pub fn add_http(&mut self, server: Server, figure: Figure, new: &[f64]) {
        let pool = self.http.entry((server, figure)).or_default();
        *pool = pool.values().iter().chain(new).copied().collect();
    }

    pub fn http(&self, server: Server, figure: Figure, percent: usize) -> Option<f64> {
        Some(self.http.get(&(server, figure))?.percentile(percent))
    }

    pub fn get(&self, system: System, mode: Mode, name: &'static str) -> Option<&Samples> {
        self.samples.get(&(system, mode, name))
    }

    pub fn median(&self, system: System, mode: Mode, name: &'static str) -> Option<f64> {
        self.get(system, mode, name).map(Samples::median)
    }

    pub fn against(&self, peer: System, mode: Mode, name: &'static str) -> Option<Ratio> {
        let (theirs, ours) = (self.get(peer, mode, name)?, self.get(System::Gokern, mode, name)?);
        let ratio =
            |their_rank, our_rank| theirs.percentile(their_rank) / ours.percentile(our_rank);
        Some(Ratio { middle: ratio(50, 50), low: ratio(25, 75), high: ratio(75, 25) })
    }

    pub fn against_faster_peer(&self, mode: Mode, name: &'static str) -> Option<Ratio> {
        let ratios = [System::Go, System::Tokio].map(|peer| self.against(peer, mode, name));
        ratios.into_iter().flatten().min_by(|a, b| a.middle.total_cmp(&b.middle))
    }

    /// Of the two systems' percentiles, for a workload that is not timed in rounds.
    pub fn go_over_gokern(&self, name: &'static str, percent: usize) -> Option<f64> {
        let of = |system| Some(self.get(system, Mode::TwoPs, name)?.percentile(percent));
        Some(of(System::Go)? / of(System::Gokern)?)
    }

    /// Of the ratios to the faster peer, if the whole group has them.
    pub fn geometric_mean(&self, mode: Mode, group: &str) -> Option<Ratio> {
        let ratios = named(group).map(|workload| self.against_faster_peer(mode, workload.name));
        let ratios: Vec<_> = ratios.collect::<Option<_>>()?;
        let mean = |part: fn(&Ratio) -> f64| {
            ratios.iter().map(part).product::<f64>().powf(1.0 / ratios.len() as f64)
        };
        Some(Ratio {
            middle: mean(|it| it.middle),
            low: mean(|it| it.low),
            high: mean(|it| it.high),
        })
    }

    /// gokern's cost in one mode, over its cost in another.
    pub fn between(&self, name: &'static str, [above, below]: [Mode; 2]) -> Option<f64> {
        Some(self.median(System::Gokern, above, name)? / self.median(System::Gokern, below, name)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(results: &mut Results, system: System, name: &'static str, samples: &str) {
        results.add(system, Mode::OneP, name, &samples.parse().unwrap());
    }

    #[test]
    fn boots_are_pooled_and_the_faster_peer_counts() {
        let mut results = Results::default();
        add(&mut results, System::Gokern, "yield", "8 1 4");
        add(&mut results, System::Gokern, "yield", "2 5");
        add(&mut results, System::Go, "yield", "1 90 100 110 120");
        add(&mut results, System::Tokio, "yield", "9 10 20 30 900");
        let ratio = results.against_faster_peer(Mode::OneP, "yield");
        assert_eq!(ratio, Some(Ratio { middle: 5.0, low: 2.0, high: 15.0 }));
        assert_eq!(results.against_faster_peer(Mode::TwoPs, "yield"), None);
    }

    #[test]
    fn the_geometric_mean_needs_every_row() {
        let mut results = Results::default();
        for workload in named("throughput") {
            assert_eq!(results.geometric_mean(Mode::OneP, "throughput"), None);
            let theirs = if workload.name == "yield" { "512" } else { "1" };
            add(&mut results, System::Gokern, workload.name, "1");
            add(&mut results, System::Go, workload.name, theirs);
        }
        let mean = results.geometric_mean(Mode::OneP, "throughput").unwrap();
        assert!((mean.middle - 2.0).abs() < 1e-9, "{mean:?}");
    }
}
