//! The `http` workload's table and targets.

use super::markdown::{Row, number, section};
use super::targets::Bound::AtLeast;
use super::targets::target;
use crate::conditions::Figure::{BusyLatency, GuestTime, Instructions, NetworkTime, Rate};
use crate::conditions::Server::{self, Gokern, NetHttp};
use crate::http::{FEW, MANY};
use crate::results::Results;

pub fn table(results: &Results) -> String {
    let rows = [
        ("requests a second, 1 core", Rate(1, FEW), 50),
        ("with 1,000 connections", Rate(1, MANY), 50),
        ("requests a second, 2 cores", Rate(2, FEW), 50),
        ("with 1,000 connections", Rate(2, MANY), 50),
        ("instructions a request", Instructions(FEW), 50),
        ("with 1,000 connections", Instructions(MANY), 50),
        ("host µs a request, 1 core: the guest", GuestTime(FEW), 50),
        ("with 1,000 connections", GuestTime(MANY), 50),
        ("host µs a request, 1 core: QEMU's network", NetworkTime(FEW), 50),
        ("with 1,000 connections", NetworkTime(MANY), 50),
        ("µs beside spinners, median", BusyLatency, 50),
        ("µs beside spinners, p99", BusyLatency, 99),
    ];
    let row = |(label, figure, percent): (&str, _, _)| {
        (label.into(), Server::ALL.map(|it| results.http(it, figure, percent).map(number)).into())
    };
    section("`http`", &[&["Measure"][..], &Server::ALL.map(Server::name)].concat(), rows.map(row))
}

pub fn targets(results: &Results) -> Vec<Row> {
    let ours = |figure| results.http(Gokern, figure, 50);
    let peers =
        |figure| Server::ALL[1..].iter().filter_map(move |&it| results.http(it, figure, 50));
    let row = |label: String, limit, above: Option<f64>, below: Option<f64>| {
        target(format!("http, {label}"), AtLeast(limit), "x", above.zip(below).map(|(a, b)| a / b))
    };
    let mut rows = Vec::new();
    for (cores, name) in [(1, "1 core"), (2, "2 cores")] {
        let (few, fastest) = (ours(Rate(cores, FEW)), peers(Rate(cores, FEW)).reduce(f64::max));
        rows.push(row(format!("{name}, against the fastest peer"), 2.0, few, fastest));
        rows.push(row(
            format!("{name}, 1,000 connections over 32"),
            0.8,
            ours(Rate(cores, MANY)),
            few,
        ));
    }
    let fewest = peers(Instructions(FEW)).reduce(f64::min);
    rows.push(row(
        "instructions, against the fastest peer".into(),
        2.0,
        fewest,
        ours(Instructions(FEW)),
    ));
    let [go, gokern] = [NetHttp, Gokern].map(|server| results.http(server, BusyLatency, 99));
    rows.push(row("p99 beside spinners, against Go".into(), 10.0, go, gokern));
    rows
}
