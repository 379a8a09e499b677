//! The `http` workload: `wrk` on the host, against a server in the guest.

mod machine;
mod wrk;

use crate::conditions::{Figure, Measure, Server};
use crate::options::Options;
use crate::programs::Programs;
use crate::results::Results;
use anyhow::{Result, ensure};
use machine::Machine;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub const FEW: u32 = 32;
pub const MANY: u32 = 1000;

/// Twice the cores.
const SPINNERS: usize = 4;
const PROBES: f64 = 300.0;
const PROBE_GAP: Duration = Duration::from_millis(5);

/// One boot's work.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trial {
    Rate { cores: u8 },
    Instructions,
    Busy,
}

pub fn measure(programs: &Programs, options: &Options, results: &mut Results) {
    if !options.wants("http") {
        return;
    }
    let if_wanted = |measure, trial| options.measures.contains(&measure).then_some(trial);
    let rates = [
        if_wanted(Measure::OneP, Trial::Rate { cores: 1 }),
        if_wanted(Measure::TwoPs, Trial::Rate { cores: 2 }),
    ];
    let once = [
        if_wanted(Measure::Instructions, Trial::Instructions),
        if_wanted(Measure::TwoPs, Trial::Busy),
    ];
    for trial in rates.repeat(options.boots.into()).into_iter().chain(once).flatten() {
        for server in Server::ALL.into_iter().filter(|it| options.systems.contains(&it.system())) {
            if trial == Trial::Busy && !matches!(server, Server::Gokern | Server::NetHttp) {
                continue;
            }
            eprintln!("[http] {}, {trial:?}", server.name());
            let mut record = |figure, samples: &[f64]| results.add_http(server, figure, samples);
            if let Err(error) = run(trial, server, programs, options, &mut record) {
                let failure = format!("http on {} ({trial:?})", server.name());
                eprintln!("error: {failure}: {error:#}");
                results.failures.push(failure);
            }
        }
    }
}

fn run(
    trial: Trial,
    server: Server,
    programs: &Programs,
    options: &Options,
    record: &mut dyn FnMut(Figure, &[f64]),
) -> Result<()> {
    let machine = Machine::boot(server, trial, programs, options)?;
    hello(&mut machine.connect()?)?;
    if trial == Trial::Busy {
        record(Figure::BusyLatency, &busy_latencies(&machine, options)?);
        return Ok(());
    }
    // Opening many connections takes part of a round, so those rounds are longer.
    let load = |connections| {
        let seconds = if connections == MANY { 6.0 } else { 2.0 } * options.scale;
        wrk::run(machine.port, connections, seconds.ceil() as u32)
    };
    let mut record = |figure, value: f64| {
        eprintln!("  {:20} {value:12.1}", format!("{figure:?}"));
        record(figure, &[value]);
    };
    // Warms up the server, and QEMU's translations.
    wrk::run(machine.port, FEW, 1)?;
    let Trial::Rate { cores } = trial else {
        for connections in [FEW, MANY] {
            let (before, load) = (machine.instructions()?, load(connections)?);
            record(
                Figure::Instructions(connections),
                (machine.instructions()? - before) / load.requests,
            );
        }
        return Ok(());
    };
    for connections in std::iter::repeat_n(FEW, options.rounds.into()).chain([MANY]) {
        let (before, load, after) =
            (machine.host_time()?, load(connections)?, machine.host_time()?);
        record(Figure::Rate(cores, connections), load.rate);
        if cores == 1 {
            record(Figure::GuestTime(connections), (after.guest - before.guest) / load.requests);
            record(
                Figure::NetworkTime(connections),
                (after.network - before.network) / load.requests,
            );
        }
    }
    Ok(())
}

fn get(stream: &mut TcpStream, path: &str) -> Result<()> {
    Ok(stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n").as_bytes())?)
}

/// One request, whose answer is checked.
fn hello(stream: &mut TcpStream) -> Result<()> {
    get(stream, "/hello")?;
    let (mut response, mut chunk) = (Vec::new(), [0; 512]);
    while !response.ends_with(b"\r\n\r\nhello\n") {
        let len = stream.read(&mut chunk)?;
        ensure!(len != 0, "the server closed after {:?}", String::from_utf8_lossy(&response));
        response.extend(&chunk[..len]);
    }
    ensure!(response.starts_with(b"HTTP/1.1 200 "), "the status is not 200");
    Ok(())
}

fn busy_latencies(machine: &Machine, options: &Options) -> Result<Vec<f64>> {
    let spin = |_| {
        let mut stream = machine.connect()?;
        // Each takes a minute at most, so several are asked for at once.
        (0..10).try_for_each(|_| get(&mut stream, "/spin?ms=60000")).and(Ok(stream))
    };
    let _spinners = (0..SPINNERS).map(spin).collect::<Result<Vec<_>>>()?;
    let mut stream = machine.connect()?;
    std::thread::sleep(Duration::from_millis(500));
    hello(&mut stream)?;
    let probe = |_| {
        std::thread::sleep(PROBE_GAP);
        let start = Instant::now();
        hello(&mut stream).map(|()| start.elapsed().as_secs_f64() * 1e6)
    };
    (0..(PROBES * options.scale).ceil() as usize).map(probe).collect()
}

#[test]
fn gokern_is_measured_in_every_way() {
    use clap::Parser;
    let options = Options::parse_from([
        "bench",
        "http",
        "--systems=gokern",
        "--measures=2p,instructions",
        "--scale=0.1",
        "--boots=1",
        "--rounds=1",
    ]);
    let mut results = Results::default();
    measure(&Programs::build(&options).unwrap(), &options, &mut results);
    assert_eq!(results.failures, [""; 0]);
    for figure in [Figure::Rate(2, FEW), Figure::Instructions(MANY), Figure::BusyLatency] {
        assert!(results.http(Server::Gokern, figure, 50).unwrap() > 0.0, "{figure:?}");
    }
}
