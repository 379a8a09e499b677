//! `gokern test`: its verdicts and its report.

use crate::harness::{Outcome, gokern, kept, root, run};
use std::fs;
use tempfile::TempDir;

/// A package on the checkout's kernel. All share one build of it, so names must differ.
struct Package(TempDir);

impl Package {
    /// Each file gains `#![no_std]`.
    fn new(name: &str, more_manifest: &str, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let kernel = serde_json::to_string(&root().join("kernel")).unwrap();
        let manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2024\"\nrust-version = \"1.100\"\n\
             [dependencies]\ngokern.path = {kernel}\n{more_manifest}"
        );
        fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
        fs::copy(root().join("Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
        for (name, text) in files {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("#![no_std]\n{text}")).unwrap();
        }
        Self(folder)
    }

    fn test(&self, args: &[&str]) -> Outcome {
        let target = kept("testing");
        run(gokern(["test"]).args(args).current_dir(&self.0).env("CARGO_TARGET_DIR", target))
    }
}

/// Requires `status`, and that the lines that start with "test " are `expected`.
#[track_caller]
fn assert_report(outcome: &Outcome, status: i32, expected: &[&str]) {
    let text = outcome.text();
    let lines = text.lines().filter_map(|line| line.strip_prefix("test "));
    let lines: Vec<_> = lines.map(|line| line.split("; finished in ").next().unwrap()).collect();
    assert_eq!((outcome.status, &lines[..]), (Some(status), expected), "{outcome}");
}

#[test]
fn every_kind_of_test_gets_its_verdict() {
    let tests = r#"
        use gokern::prelude::*;
        #[test] fn a_leaves_a_spinner() { println!("unseen"); go(|| loop {}); }
        #[test] fn b_is_alone() { assert_eq!(runtime::num_goroutine(), 2) }
        #[test] fn c_fails() { println!("a clue"); assert_eq!(1 + 1, 3) }
        #[test] fn d_is_err() -> Result<(), &'static str> { Err("no luck") }
        #[test] fn e_is_ok() -> Result<(), ()> { Ok(()) }
        #[test] fn f_exits() { runtime::exit(0) }
        #[test] #[ignore = "too slow"] fn g_ignored() { panic!() }
        #[test] #[should_panic(expected = "two\nlines")] fn h_panics() { panic!("two\nlines") }
        #[test] #[should_panic(expected = "overflow")] fn i_overflow() { panic!("other") }
        #[test] #[should_panic] fn j_is_calm() {}
    "#;
    let outcome = Package::new("verdicts", "", &[("src/lib.rs", tests)]).test(&[]);
    let expected = [
        "a_leaves_a_spinner ... ok",
        "b_is_alone ... ok",
        "c_fails ... FAILED",
        "d_is_err ... FAILED",
        "e_is_ok ... ok",
        "f_exits ... FAILED",
        "g_ignored ... ignored, too slow",
        "h_panics - should panic ... ok",
        "i_overflow - should panic ... FAILED",
        "j_is_calm - should panic ... FAILED",
        "result: FAILED. 4 passed; 5 failed; 1 ignored; 0 measured; 0 filtered out",
    ];
    assert_report(&outcome, 101, &expected);
    let text = outcome.text();
    assert!(text.starts_with("\nrunning 10 tests\n") && !text.contains("unseen"), "{outcome}");
    for part in ["---- c_fails stdout ----\na clue\n", "src/lib.rs:6", "Error: \"no luck\""] {
        assert!(text.contains(part), "{part:?} is missing\n{outcome}");
    }
}

#[test]
fn options_select_tests_as_in_cargo_test() {
    let tests = r#"
        #[test] fn add() { gokern::println!("adding") }
        #[test] fn add_more() {}
        #[test] #[ignore] fn slow() {}
        #[test] fn take() {}
    "#;
    let package = Package::new("selection", "", &[("src/lib.rs", tests)]);
    for (args, names) in [
        (&["add", "tak", "--skip", "more"][..], &["add", "take"][..]),
        (&["add", "--", "--exact", "--nocapture"], &["add"]),
        (&["--ignored"], &["slow"]),
        (&["--include-ignored", "o"], &["add_more", "slow"]),
        (&["nothing"], &[]),
    ] {
        let (passed, rest) = (names.len(), 4 - names.len());
        let mut expected: Vec<_> = names.iter().map(|name| format!("{name} ... ok")).collect();
        expected.push(format!(
            "result: ok. {passed} passed; 0 failed; 0 ignored; 0 measured; {rest} filtered out"
        ));
        let outcome = package.test(args);
        assert_report(&outcome, 0, &expected.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(outcome.text().contains("adding"), args.contains(&"--nocapture"), "{outcome}");
    }
}

#[test]
fn a_test_that_hangs_times_out_and_the_rest_go_on() {
    let tests = "#[test] fn hangs() { loop {} }\n#[test] #[ignore] fn next() {}";
    let outcome = Package::new("hanging", "", &[("src/lib.rs", tests)]).test(&["--timeout", "0.1"]);
    let result = "result: FAILED. 0 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out";
    assert_report(&outcome, 124, &["hangs ... FAILED", "next ... ignored", result]);
    assert!(outcome.text().contains("timed out after 100ms"), "{outcome}");
}

#[test]
fn tests_run_from_a_library_a_binary_and_the_tests_folder() {
    let files = [
        ("src/lib.rs", "pub const TWO: u8 = 2;\n#[test] fn in_lib() {}"),
        ("src/main.rs", "fn main() { panic!() }\n#[test] fn in_bin() {}"),
        ("tests/outer.rs", "#[test] fn in_file() { assert_eq!(targets::TWO, 2) }"),
        ("tests/own.rs", "fn main() { gokern::println!(\"test by its own main\") }"),
    ];
    let package = Package::new("targets", "[[test]]\nname = \"own\"\nharness = false", &files);
    let ok = "result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out";
    let all = ["in_lib ... ok", ok, "in_bin ... ok", ok, "in_file ... ok", ok, "by its own main"];
    assert_report(&package.test(&[]), 0, &all);
    assert_report(&package.test(&["--test", "outer"]), 0, &all[4..6]);
}

#[test]
fn tests_that_do_not_compile_are_125() {
    let package = Package::new("broken", "", &[("src/lib.rs", "#[test] fn t() { absent() }")]);
    package.test(&[]).fails_with(125, &["error[E0425]", "--> src/lib.rs:2:18"]);
}

#[test]
fn a_leak_fails_a_test_on_request() {
    let tests = "
        use gokern::prelude::*;
        fn forgotten() { let (_tx, rx) = chan::<()>(0); rx.recv().unwrap() }
        #[test] fn a_leaks() { go(forgotten); }
        #[test] fn b_leaves_a_sleeper() { go(|| sleep(Duration::from_secs(60))); }
    ";
    let package = Package::new("leaks", "", &[("src/lib.rs", tests)]);
    package.test(&[]).ends_with("2 passed");
    let outcome = package.test(&["--fail-on-leak"]);
    let result = "result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out";
    assert_report(&outcome, 101, &["a_leaks ... FAILED", "b_leaves_a_sleeper ... ok", result]);
    for text in
        ["[chan receive]:", "leaks::forgotten", "created at src/lib.rs:5", "leaked 1 goroutine"]
    {
        assert!(outcome.text().contains(text), "{text}\n{outcome}");
    }
}
