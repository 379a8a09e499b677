//! One boot of one system, and the workloads that it runs.

use crate::conditions::{Mode, System};
use crate::guest::Guest;
use crate::linux;
use crate::options::Options;
use crate::programs::Programs;
use crate::results::Results;
use anyhow::{Context, Result, ensure};
use bench_catalog::{
    FITTED, PEAK_MEMORY, PRINTED, READY, SAMPLES, Samples, UNDER_KVM, WORST_PAUSE, Workload,
};
use std::fmt;
use std::time::{Duration, SystemTime};

/// For one round at scale 1.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Batch {
    pub system: System,
    pub mode: Mode,
    pub workloads: Vec<&'static Workload>,
}

/// A guest that has printed its first line.
pub struct Booted {
    guest: Guest,
    /// What followed [`READY`].
    pub greeting: String,
    pub since_qemu_started: Duration,
}

/// One workload, as this batch runs it.
struct Job {
    workload: &'static Workload,
    procs: usize,
    size: u64,
    rounds: u8,
}

impl Batch {
    /// A workload that fails is recorded, and the rest get a new boot.
    pub fn run(&self, programs: &Programs, options: &Options, results: &mut Results) -> Result<()> {
        let Booted { mut guest, .. } = self.boot(programs, options)?;
        for (index, job) in self.jobs(options).enumerate() {
            if let Err(error) = self.record(&job, &mut guest, results) {
                let failure = format!("{} in {self}", job.workload.name);
                eprintln!("error: {failure}: {error:#}");
                results.failures.push(failure);
                drop(guest);
                let rest = Self { workloads: self.workloads[index + 1..].into(), ..*self };
                return if rest.workloads.is_empty() {
                    Ok(())
                } else {
                    rest.run(programs, options, results)
                };
            }
        }
        Ok(())
    }

    pub fn boot(&self, programs: &Programs, options: &Options) -> Result<Booted> {
        let scratch = tempfile::tempdir()?;
        let pid_file = scratch.path().join("pid");
        let scale = self.scale(options);
        let mut command = programs.gokern("boot");
        command.arg(format!("--mem={}G", scale.ceil()));
        if self.mode.counts_instructions() {
            command.args(["--icount", "--smp=1"]);
        } else {
            command.args(["--accel", &options.accel, "--smp=2"]);
        }
        command.args((self.mode == Mode::ShortSlices).then_some("--env=GODEBUG=preemptus=100"));

        command.args(["--qemu-arg=-pidfile", "--qemu-arg"]).arg(&pid_file);
        if let Some(peer) = programs.peers.get(&self.system) {
            let jobs = vec![("jobs", self.peer_jobs(options).into())];
            linux::boot_instead(&mut command, peer, scratch.path(), jobs)?;
        }
        command.arg(&programs.guest).args(["raw", &format!("scale={scale}")]);
        for Job { workload, procs, rounds, .. } in self.jobs(options) {
            command.args([&format!("procs={procs}"), &format!("rounds={rounds}"), workload.name]);
        }

        let patience =
            PATIENCE.mul_f64(scale.max(1.0) * f64::from(self.rounds(options).div_ceil(3)));
        let mut guest = Guest::start(command, patience)?;
        let (_, greeting) =
            guest.read_until(READY).with_context(|| format!("cannot boot {self}"))?;
        // QEMU writes this file as it starts, after gokern has made the disk.
        let since_qemu_started =
            SystemTime::now().duration_since(fs_err::metadata(&pid_file)?.modified()?)?;
        Ok(Booted { guest, greeting, since_qemu_started })
    }

    fn scale(&self, options: &Options) -> f64 {
        options.scale * if self.mode == Mode::Tenfold { 10.0 } else { 1.0 }
    }

    fn rounds(&self, options: &Options) -> u8 {
        if matches!(self.mode, Mode::Once | Mode::Tenfold) { 1 } else { options.rounds }
    }

    fn jobs(&self, options: &Options) -> impl Iterator<Item = Job> {
        self.workloads.iter().map(|&workload| Job {
            workload,
            procs: workload.procs.unwrap_or(if self.mode == Mode::TwoPs { 2 } else { 1 }),
            size: workload.size_at(self.scale(options)),
            rounds: if workload.is_timed_in_rounds() { self.rounds(options) } else { 1 },
        })
    }

    fn peer_jobs(&self, options: &Options) -> String {
        let arguments = |Job { workload, procs, size, rounds }| {
            format!("{} {procs} {size} {rounds}", workload.name)
        };
        // With no workloads, the one empty line has the peer print its first line only.
        self.jobs(options).map(arguments).collect::<Vec<_>>().join("\n") + "\n"
    }

    fn record(&self, job: &Job, guest: &mut Guest, results: &mut Results) -> Result<()> {
        let Workload { name, unit, .. } = job.workload;
        let (output, samples) = guest.read_until(SAMPLES)?;
        let samples: Samples =
            samples.parse().with_context(|| format!("cannot read {samples:?}"))?;
        ensure!(samples.values().len() >= job.rounds.into(), "rounds are missing:{samples}");
        let after = |marker| output.iter().filter_map(move |line| line.strip_prefix(marker));
        if *name == "print" {
            let expected = (0..job.rounds).flat_map(|_| 0..job.size).map(|line| format!(" {line}"));
            ensure!(after(PRINTED).eq(expected), "lines were lost or garbled");
        }
        for marker in [FITTED, WORST_PAUSE, PEAK_MEMORY] {
            if let Some(figure) = after(marker).next() {
                results.add(self.system, self.mode, marker, &figure.parse()?);
            }
        }
        results.is_under_kvm |= after(UNDER_KVM).next().is_some();
        eprintln!("  {name:12} {:12.1} {unit}", samples.median());
        results.add(self.system, self.mode, name, &samples);
        Ok(())
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.workloads.iter().map(|it| it.group.name()).collect();
        parts.dedup();
        // The others have their own number of Ps.
        parts.extend(self.workloads.iter().all(|it| it.procs.is_none()).then(|| self.mode.name()));
        write!(f, "{} ({})", self.system.name(), parts.join(", "))
    }
}

#[test]
fn every_gokern_workload_runs() {
    use clap::Parser;
    let options = Options::parse_from(["bench", "--systems=gokern", "--scale=0.01", "--rounds=1"]);
    let (programs, mut results) = (Programs::build(&options).unwrap(), Results::default());
    for mode in [Mode::TwoPs, Mode::Instructions, Mode::ShortSlices] {
        let workloads = options.workloads().filter(|it| Mode::of(it) == mode).collect();
        Batch { system: System::Gokern, mode, workloads }
            .run(&programs, &options, &mut results)
            .unwrap();
    }
    for workload in bench_catalog::WORKLOADS {
        let samples = results.get(System::Gokern, Mode::of(workload), workload.name);
        // At this size it may need no collection, and so have no pause.
        let is_sound = |median| median > 0.0 || (median == 0.0 && workload.name == "trees-tenth");
        assert!(samples.is_some_and(|it| is_sound(it.median())), "{}: {samples:?}", workload.name);
    }
}
