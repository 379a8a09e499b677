//! `--pprof`, read by Go's own tool.

use super::{AWKWARD_SOURCE, ONE_CORE};
use crate::harness::{Program, run};
use std::path::Path;
use std::process::Command;
use tempfile::NamedTempFile;

fn pprof(file: &Path, options: &[&str]) -> String {
    let mut go = Command::new("go");
    run(go.args(["tool", "pprof", "-unit=ms"]).args(options).arg(file)).succeeds().text()
}

/// The milliseconds in the first or fourth column of the row that holds `name`.
#[track_caller]
fn millis(table: &str, name: &str, column: usize) -> f64 {
    let row = table.lines().find(|row| row.contains(name));
    let cell =
        row.and_then(|row| row.split_whitespace().nth(column)?.trim_end_matches("ms").parse().ok());
    cell.unwrap_or_else(|| panic!("no {name} in:\n{table}"))
}

#[test]
fn a_split_of_three_to_one_shows_as_that_with_preemption_on_or_off() {
    let program = Program::new(&format!(
        r#"#[inline(never)]
        fn step(x: u64) -> u64 {{ x.wrapping_mul(3) ^ 1 }}
        #[inline(always)]
        fn work(count: u64) {{ (0..count).for_each(|i| _ = black_box(step(i))) }}
        #[inline(never)] fn heavy() {{ work(900_000) }}
        #[inline(never)] fn light() {{ work(300_000) }}
        #[inline(never)] fn unpreemptible() {{ runtime::no_preempt(|| work(600_000)) }}
        #[inline(never)] fn masked() {{ unsafe {{ core::arch::asm!("cli"); work(1_200_000); core::arch::asm!("sti; nop; nop") }} }}
        fn main() {{
            let rounds = |parts: [fn(); 2]| move || for _ in 0..12 {{ parts.map(|part| part()); sleep(Duration::from_millis(5)) }};
            gokern::Builder::new().name({AWKWARD_SOURCE}).go(rounds([heavy, light])).join();
            rounds([unpreemptible, masked])();
        }}"#
    ));
    let file = NamedTempFile::new().unwrap();
    let option = format!("--pprof={}", file.path().display());
    program.run(&[&ONE_CORE[..], &[&option]].concat()).succeeds_with(&["samples"]);

    let top = pprof(file.path(), &["-top", "-nodefraction=0"]);
    let light = millis(&top, "main::light", 3);
    for (name, share) in [("main::heavy", 3.0), ("main::unpreemptible", 2.0), ("main::masked", 4.0)]
    {
        let ratio = millis(&top, name, 3) / light / share;
        assert!((0.85..1.15).contains(&ratio), "{name}\n{top}");
    }
    assert!(top.contains("main::work (inline)"), "{top}");
    let lines = pprof(file.path(), &["-top", "-lines"]);
    assert!(
        lines.lines().any(|row| row.contains("main::step ") && row.ends_with("program.rs:4")),
        "{lines}"
    );

    let tags = pprof(file.path(), &["-tags"]);
    let ratio = millis(&tags, r#"a"b\n\u{1b}[2J\é"#, 0) / millis(&tags, ": main", 0);
    assert!((0.6..0.73).contains(&ratio), "{tags}");
}
