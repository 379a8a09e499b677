//! `gokern inspect`.

use crate::harness::{Outcome, Program, gokern, run};

const FUNCTIONS: &str = r#"
    #[inline(never)]
    fn small_leaf(n: u64) -> u64 { n.rotate_left(7) ^ 5 }

    #[inline(never)]
    fn large_leaf(n: u64) -> u64 {
        let mut frame = [n; 20];
        black_box(&mut frame)[3]
    }

    #[inline(always)]
    fn helper(n: u64) -> u64 { black_box(n) * 3 }

    #[inline(never)]
    fn caller(n: u64) -> u64 { small_leaf(helper(n)) + large_leaf(n) + guarded(n) }

    #[inline(never)]
    #[unsafe(link_section = ".text.nopreempt")]
    fn guarded(n: u64) -> u64 { black_box(n) + 9 }

    fn main() { println!("{}", caller(black_box(1))) }
"#;

fn inspect(options: &[&str]) -> Outcome {
    run(gokern(["inspect"]).arg(&Program::new(FUNCTIONS).path).args(options))
}

#[test]
fn each_function_says_whether_it_has_a_check_and_why() {
    let outcome = inspect(&["--function", "main::"]).succeeds();
    let text = outcome.text();
    for (heading, body, has_check) in [
        ("main::caller: prologue check", "; main::small_leaf", true),
        ("main::large_leaf: prologue check", "cmp rsp, gs:[", true),
        ("main::small_leaf: no check: a leaf", "rol ", false),
        ("main::helper: inlined away", "inlined into main::caller", false),
        ("main::guarded: no check and no safe point", "; not a safe point", false),
    ] {
        let listing = text.split("\n\n").find(|listing| listing.starts_with(heading));
        let found = listing.map(|it| (it.contains(body), it.contains("; the prologue check")));
        assert_eq!(found, Some((true, has_check)), "{heading}\n{outcome}");
    }
}

#[test]
fn the_table_is_sorted_and_lists_the_programs_own_ranges() {
    let outcome = inspect(&[]).succeeds();
    let text = outcome.text();
    let rows: Vec<Vec<&str>> = (text.split_once("safe-point table").unwrap().1.lines().skip(1))
        .map(|row| row.split_whitespace().collect())
        .collect();
    let bounds = rows.iter().flat_map(|row| row[0].split(".."));
    assert!(bounds.map(|hex| u64::from_str_radix(hex, 16).unwrap()).is_sorted(), "{outcome}");
    assert!(rows.iter().any(|row| row[1..] == ["section", "main::guarded"]), "{outcome}");
    assert!(rows.iter().any(|row| row[1] == "assembly"), "{outcome}");
    assert!(!text.contains("main::caller"), "{outcome}");
}

#[test]
fn an_unknown_function_is_an_error() {
    inspect(&["--function", "absent"]).fails_with(125, &["no function matches \"absent\""]);
}
