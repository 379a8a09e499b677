//! The results as Markdown and as a chart.

mod chart;
mod http;
mod markdown;
mod tables;
mod targets;

use crate::in_checkout;
use crate::options::Options;
use crate::programs::Programs;
use crate::results::Results;
use anyhow::{Context, Result, ensure};
use fs_err as fs;

const PAGE: &str = "docs/benchmarks.md";
const BEGIN: &str = "<!-- begin: written by `./qemu-run.sh bench --publish` -->";
const END: &str = "<!-- end -->";

pub fn write(results: &Results, programs: &Programs, options: &Options) -> Result<()> {
    let machine = if results.is_under_kvm { "KVM" } else { "emulation" };
    let conditions = conditions(results, programs, options, machine);
    let text = [conditions, tables::all(results), targets::table(results)].concat();
    let chart = chart::draw(results, machine)?;
    print!("\n{text}");

    let directory = in_checkout("bench/target/results");
    xshell::Shell::new()?.remove_path(&directory)?;
    fs::create_dir_all(&directory)?;
    fs::write(directory.join("benchmarks.md"), &text)?;
    if let Some(chart) = &chart {
        fs::write(directory.join("benchmarks.svg"), chart)?;
    }
    eprintln!("wrote {}", directory.display());

    if options.publish {
        ensure!(results.failures.is_empty(), "not published, since workloads failed");
        publish(&text, &chart.context("there is no chart")?)?;
    }
    Ok(())
}

fn conditions(results: &Results, programs: &Programs, options: &Options, machine: &str) -> String {
    let Options { boots, rounds, scale, .. } = options;
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or("an unknown CPU", |(_, model)| model);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let failures = results.failures.iter().map(|failure| format!("**Failed:** {failure}.\n\n"));
    format!(
        "Measured under {machine} on {cores} cores of {model}, with {}. \
         Settings: `--boots {boots} --rounds {rounds} --scale {scale}`.\n\n{}",
        programs.versions.join(", "),
        failures.collect::<String>(),
    )
}

fn publish(text: &str, chart: &str) -> Result<()> {
    let file = in_checkout(PAGE);
    fs::write(&file, with_results(&fs::read_to_string(&file)?, text)?)?;
    Ok(fs::write(file.with_extension("svg"), chart)?)
}

fn with_results(page: &str, text: &str) -> Result<String> {
    let (before, rest) = page.split_once(BEGIN).with_context(|| format!("{PAGE} lacks {BEGIN}"))?;
    let (_, after) = rest.split_once(END).with_context(|| format!("{PAGE} lacks {END}"))?;
    let picture = "![Throughput of gokern, Go and Tokio](benchmarks.svg)";
    Ok(format!("{before}{BEGIN}\n\n{picture}\n\n{text}{END}{after}"))
}

#[test]
fn new_results_replace_the_old_and_nothing_else() {
    let page = fs::read_to_string(in_checkout(PAGE)).unwrap();
    let new = with_results(&with_results(&page, "<old>").unwrap(), "<new>").unwrap();
    assert!(new.contains("<new>") && !new.contains("<old>"));
    assert!(new.starts_with("# Benchmarks") && new.contains("## Method"));
}
