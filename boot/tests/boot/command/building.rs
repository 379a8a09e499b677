//! From a source file to a program, and what is said when that fails.

use crate::harness::{Program, Running, gokern, kept, root, run};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

#[test]
fn odd_names_a_bom_and_crlf_work_in_two_runs_at_once() {
    let folder = TempDir::with_prefix("café, crème ").unwrap();
    let start = |(name, extension)| {
        let file = folder.path().join(format!("{name}.{extension}"));
        let text = "\u{feff}#![no_std]\nuse gokern::prelude::*;\n\
                    fn main() { println!(\"{}\n{}\", env::args().next().unwrap(), line!()) }\n";
        fs::write(&file, text.replace('\n', "\r\n")).unwrap();
        Running::start(gokern(["run"]).arg(file).env("TMPDIR", folder.path()))
    };
    let names = [("1 é,x=y", "rs"), ("-second.try", "RS")];
    for (mut running, (name, _)) in names.map(start).into_iter().zip(names) {
        assert_eq!(running.finish().ends_with("4").text(), format!("{name}\n4\n"));
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "temporary files were left");
}

#[test]
fn a_compile_error_is_rustcs_own_at_the_users_line() {
    let program = Program::new("fn main() {\n    let _: u8 = \"text\";\n}");
    let place = format!("--> {}:4:17", program.path.display());
    let outcome = program.run(&[]).fails_with(125, &["error[E0308]: mismatched types", &place]);
    assert_eq!(outcome.text(), "");
}

#[test]
fn only_debug_builds_check_for_overflow() {
    let program = Program::new(r#"fn main() { println!("sum {}", black_box(255u8) + 1) }"#);
    program.run(&[]).ends_with("sum 0");
    program.run(&["--debug"]).fails_with(2, &["attempt to add with overflow", "program.rs:3"]);
}

#[test]
#[ignore = "builds the kernel again"]
fn rustflags_can_turn_on_avx2() {
    let program = Program::new(
        r#"
        const _: () = assert!(cfg!(target_feature = "avx2"));

        #[inline(never)]
        fn total(numbers: &[u32]) -> u32 {
            numbers.iter().fold(0, |sum, n| sum.wrapping_add(n.wrapping_mul(*n)))
        }

        fn main() {
            runtime::set_gomaxprocs(1);
            let workers = [3u32, 5, 7].map(|n| go(move || {
                let numbers = vec![n; 1 << 16];
                (0..200).all(|_| total(black_box(&numbers)) == (n * n) << 16)
            }));
            assert!(workers.into_iter().all(|worker| worker.join()));
            assert!(runtime::stats().async_preemptions > 10);
            println!("sums hold");
        }"#,
    );
    let target = kept("avx2");
    let env = [("RUSTFLAGS", Path::new("-Ctarget-feature=+avx2")), ("CARGO_TARGET_DIR", &target)];
    let options = ["--smp", "1", "--icount", "--env", "GODEBUG=preemptus=100"];
    run(program.command(&options).envs(env)).ends_with("sums hold");
    let listing = run(gokern(["inspect", "--function", "total"]).arg(&program.path).envs(env));
    assert!(listing.text().contains("vpmulld ymm"), "{listing}");
}

#[test]
fn a_program_that_is_not_there_is_named() {
    run(&mut gokern(["run", "nowhere.rs"])).fails_with(125, &["`nowhere.rs`: No such file"]);
    run(&mut gokern(["run", "tuor"])).fails_with(125, &["\"tuor\"", "tour"]);
    let folder = TempDir::new().unwrap();
    run(gokern(["run"]).current_dir(&folder)).fails_with(125, &["no Cargo.toml", "gokern new"]);
    fs::write(folder.path().join("Cargo.toml"), "[package").unwrap();
    run(gokern(["run", "server"]).current_dir(&folder))
        .fails_with(125, &["\"server\"", "[package"]);
    run(gokern(["run"]).current_dir(root().join("boot")))
        .fails_with(125, &["gokern-boot does not depend on gokern"]);
}

/// A folder to serve as the whole PATH: every program, but the one called `name`.
fn path_without(name: &str) -> TempDir {
    let path = TempDir::new().unwrap();
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    for program in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
        let link = path.path().join(program.file_name());
        if program.file_name() != name && !link.is_symlink() {
            symlink(program.path(), link).unwrap();
        }
    }
    path
}

#[test]
fn missing_qemu_gives_the_command_that_installs_it() {
    let path = path_without("qemu-system-x86_64");
    run(gokern(["run", "empty_loop"]).env("PATH", path.path()))
        .fails_with(125, &["qemu-system-x86_64 is missing; run: ", " qemu"]);
}

#[test]
fn missing_parts_of_rust_give_the_commands_that_install_them() {
    let (path, home) = (path_without("rustc"), TempDir::new().unwrap());
    for (script, advice) in [
        ("exit 1", "run: rustup toolchain install 1.100.1"),
        ("echo /an/empty/sysroot", "run: rustup component add rust-src --toolchain 1.100.1"),
    ] {
        // By another process: here, another thread's fork could keep the file open and busy.
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" > rustc && chmod +x rustc"#;
        run(Command::new("sh").args(["-c", write, "sh", script]).current_dir(&path)).succeeds();
        let env = [("PATH", path.path()), ("XDG_CACHE_HOME", home.path())];
        run(gokern(["run", "tour"]).envs(env)).fails_with(125, &[advice]);
    }
    run(gokern(["run", "tour"]).env("PATH", home.path()).env("XDG_CACHE_HOME", home.path()))
        .fails_with(125, &["https://rustup.rs"]);
}

#[test]
fn without_apt_the_script_prints_what_to_install() {
    let path = TempDir::new().unwrap();
    symlink("/usr/bin/dirname", path.path().join("dirname")).unwrap();
    let mut script = Command::new(root().join("qemu-run.sh"));
    script.env("PATH", path.path()).env("CARGO_HOME", path.path());
    run(&mut script).fails_with(125, &["brew install qemu"]);
    // It only has to be found.
    symlink("/usr/bin/false", path.path().join("dnf")).unwrap();
    run(&mut script).fails_with(125, &["sudo dnf install qemu-system-x86"]);
}
