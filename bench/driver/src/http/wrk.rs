//! Running `wrk`.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

pub struct Load {
    pub requests: f64,
    /// Requests a second.
    pub rate: f64,
}

pub fn run(port: u16, connections: u32, seconds: u32) -> Result<Load> {
    let (shell, url) = (Shell::new()?, format!("http://127.0.0.1:{port}/hello"));
    let options = [format!("-c{connections}"), format!("-d{seconds}")];
    let report = cmd!(shell, "wrk -t1 --timeout 60 {options...} {url}").read();
    read(&report.context("cannot run wrk; is it installed?")?)
}

fn read(report: &str) -> Result<Load> {
    ensure!(
        !report.contains("Socket errors") && !report.contains("Non-2xx"),
        "requests failed:\n{report}"
    );
    let number = |find: fn(&str) -> Option<&str>| {
        let number = report.lines().find_map(find).and_then(|text| text.trim().parse().ok());
        number.filter(|&number| number > 0.0).with_context(|| format!("no requests in:\n{report}"))
    };
    Ok(Load {
        requests: number(|line| Some(line.split_once(" requests in ")?.0))?,
        rate: number(|line| line.strip_prefix("Requests/sec:"))?,
    })
}

#[test]
fn a_report_is_read_unless_requests_failed() {
    let report = "  52811 requests in 3.00s, 4.28MB read\nRequests/sec:  17587.01\n";
    let load = read(report).unwrap();
    assert_eq!((load.requests, load.rate), (52811.0, 17587.01));
    assert!(read(&format!("{report}  Socket errors: connect 0, read 3")).is_err());
}
