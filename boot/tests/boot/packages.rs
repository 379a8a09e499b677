//! Life outside the checkout: an installed `gokern`, and a package that it made.

use crate::harness::{Outcome, Running, gokern, kept, root, run};
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::{env, iter};
use tempfile::TempDir;

const GREETING: &str = "The first ten squares add up to 385.";

/// With signals off, only a prologue check in the dependency can let `main` wake.
const SPINS_IN_A_DEPENDENCY: &str = r#"#![no_std]
use gokern::prelude::*;

fn main() {
    runtime::set_gomaxprocs(1);
    go(|| loop {
        black_box(black_box(rustc_demangle::demangle as fn(_) -> _)("_ZN3foo3barE"));
    });
    sleep(Duration::from_millis(20));
    println!("woke with {:?}", env::args().skip(1).collect::<Vec<_>>());
}
"#;

const DOCUMENTED_LIBRARY: &str = "#![no_std]
/// ```
/// assert_eq!(gokern::go(my_cafe_2::two).join(), 2);
/// ```
pub fn two() -> u8 { 2 }
";

/// Someone with `bin/gokern` in a home of their own, and no checkout.
struct User {
    home: TempDir,
    env: Vec<(&'static str, OsString)>,
}

impl User {
    fn new() -> Self {
        let home = TempDir::with_prefix("Zoë's home, ").unwrap();
        let path = env::var_os("PATH").unwrap();
        let path = iter::once(home.path().join("bin")).chain(env::split_paths(&path));
        Self { env: vec![("PATH", env::join_paths(path).unwrap())], home }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Free of the variables that cargo gives to tests.
    fn command(&self, folder: &str, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            let prefixes =
                ["CARGO_MANIFEST_", "CARGO_PKG_", "CARGO_TARGET_", "RUSTUP_TOOLCHAIN", "GO"];
            if prefixes.iter().any(|prefix| text.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.args(&words[1..]).current_dir(self.path(folder)).envs(self.env.clone());
        command
    }

    #[track_caller]
    fn runs(&self, folder: &str, words: &[&str]) -> Outcome {
        run(&mut self.command(folder, words)).succeeds()
    }

    /// Installs from `source`, which is then deleted.
    fn installs(&self, source: &str, options: &[&str]) {
        let mut cargo = self.command(source, &["cargo", "+1.100.1", "install", "--root"]);
        run(cargo.arg(self.path("")).arg("--target-dir").arg(kept("install")).args(options))
            .succeeds();
        fs::remove_dir_all(self.path(source)).unwrap();
    }

    fn runs_programs_without_a_package(&self) {
        fs::write(self.path("one.rs"), "#![no_std]\nfn main() { gokern::println!(\"alone\") }")
            .unwrap();
        let start = |program| Running::start(&mut self.command("", &["gokern", "run", program]));
        let [mut file, mut example] = ["one.rs", "empty_loop"].map(start);
        file.finish().ends_with("alone");
        example.finish().ends_with("woke");
        self.runs("", &["gokern", "image", "-o", "tour.img"]);
        assert!(self.path("tour.img").exists());
    }

    fn works_in_a_package(&self) {
        let here = "my café, 2";
        let file = |name| self.path(here).join(name);
        self.runs("", &["gokern", "new", here]);
        self.runs(here, &["gokern", "run"]).ends_with(GREETING);
        self.runs(here, &["gokern", "test"]).ends_with("ok. 1 passed");
        self.runs(here, &["gokern", "image", "-o", "hello.img"]);
        let image = fs::read(file("hello.img")).unwrap();
        assert!(image.windows(17).any(|bytes| bytes == b"first ten squares"));
        self.runs(here, &["cargo", "test", "--", "squares_add_up", "--exact"])
            .ends_with("ok. 1 passed");

        self.runs(here, &["cargo", "add", "rustc-demangle"]);
        fs::write(file("src/main.rs"), SPINS_IN_A_DEPENDENCY).unwrap();
        let mut cargo = self.command(here, &["cargo", "run", "--", "--smp", "a b"]);
        run(cargo.env("GODEBUG", "asyncpreemptoff=1")).ends_with(r#"woke with ["--smp", "a b"]"#);
        let listing =
            self.runs("", &["gokern", "inspect", here, "--function", "rustc_demangle::demangle"]);
        assert!(
            listing.text().starts_with("rustc_demangle::demangle: prologue check"),
            "{listing}"
        );

        fs::write(file("src/lib.rs"), DOCUMENTED_LIBRARY).unwrap();
        self.runs(here, &["cargo", "test", "--doc"]).ends_with("ok. 1 passed");
    }
}

fn user_with_this_build() -> User {
    let user = User::new();
    fs::create_dir(user.path("bin")).unwrap();
    // Not `fs::copy`: another thread's fork could hold the file open, and so busy.
    user.runs("bin", &["cp", env!("CARGO_BIN_EXE_gokern"), "gokern"]);
    user
}

#[test]
fn a_new_package_works_with_gokern_and_with_plain_cargo() {
    let mut user = user_with_this_build();
    user.env.push(("CARGO_TARGET_DIR", kept("package").into()));
    user.works_in_a_package();
}

#[test]
fn the_copy_of_the_kernel_returns_in_a_clone_and_after_an_upgrade() {
    let user = user_with_this_build();
    user.runs("", &["gokern", "new", "hello"]);
    let (copy, kernel) = (user.path("hello/.gokern"), user.path("hello/.gokern/kernel/src/lib.rs"));
    let is_current = || fs::read(&kernel).ok() == fs::read(root().join("kernel/src/lib.rs")).ok();

    // Git leaves it out of a clone. With a `target`, cargo remembers the wrapper's answers.
    fs::remove_dir_all(&copy).unwrap();
    fs::create_dir(user.path("hello/target")).unwrap();
    user.runs("hello", &["cargo", "tree"]);
    assert!(is_current());

    for command in [&["cargo", "tree"][..], &["gokern", "cargo", "tree"]] {
        // The older version had other files, and another digest in its marker.
        user.runs("hello/.gokern", &["sh", "-c", "mv .complete-* .complete-0"]);
        fs::rename(&kernel, kernel.with_file_name("old.rs")).unwrap();
        user.runs("bin", &["touch", "gokern"]);
        user.runs("hello", command);
        assert!(is_current() && !kernel.with_file_name("old.rs").exists());
    }
}

#[test]
fn another_release_of_rust_is_refused_with_the_channel_to_set() {
    let user = user_with_this_build();
    // Written by another process, for the same reason as `bin/gokern`.
    let script = r"printf '#!/bin/sh\necho rustc 1.95.0; echo release: 1.95.0\n' > rustc";
    user.runs("", &["sh", "-c", &format!("{script} && chmod +x rustc")]);
    let expected = r#"not rustc 1.95.0; set channel = "1.100.1" in rust-toolchain.toml"#;
    run(&mut user.command("", &["gokern", "./rustc", "-vV"])).fails_with(125, &[expected]);
}

#[test]
fn new_overwrites_nothing_and_refuses_names_that_cannot_work() {
    let folder = TempDir::new().unwrap();
    let new = |args: &[&str]| run(gokern(["new"]).args(args).current_dir(&folder));
    fs::write(folder.path().join("Cargo.toml"), "mine").unwrap();
    new(&[".", "--name=x"]).fails_with(125, &["not empty"]);
    new(&["Cargo.toml"]).fails_with(125, &["cannot make a package in Cargo.toml"]);
    for args in [&["gokern"][..], &["test"], &["2048"], &["x", "--name=a\"\nb = \"c"]] {
        new(args).fails_with(125, &["--name"]);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("Cargo.toml")).unwrap(), "mine");
}

#[test]
#[ignore = "builds the command, the sysroot and the loaders from nothing"]
fn installed_from_git_it_needs_neither_checkout_nor_cache() {
    let mut user = User::new();
    user.env.push(("XDG_CACHE_HOME", user.path("cache").into()));
    run(user.command("", &["git", "clone"]).arg(root()).arg("checkout")).succeeds();
    let url = format!("file://{}", user.path("checkout").display());
    user.installs("checkout", &["--locked", "--git", &url, "gokern-boot"]);
    user.runs_programs_without_a_package();
    user.works_in_a_package();

    fs::remove_dir_all(user.path("cache")).unwrap();
    fs::write(user.path("my café, 2/src/main.rs"), SPINS_IN_A_DEPENDENCY).unwrap();
    user.runs("my café, 2", &["cargo", "run"]).ends_with("woke with []");
}

#[test]
#[ignore = "builds the command from nothing"]
fn installed_from_packaged_crates_it_needs_no_checkout() {
    let user = User::new();
    let mut cargo = user.command("", &["cargo", "package", "--allow-dirty", "--no-verify"]);
    cargo.args(["-p", "gokern-abi", "-p", "gokern-boot", "--target-dir"]).arg(user.path("crates"));
    run(cargo.current_dir(root())).succeeds();
    let [abi, boot] = ["abi", "boot"].map(|name| {
        let name = format!("gokern-{name}-{}", env!("CARGO_PKG_VERSION"));
        user.runs("crates", &["tar", "xf", &format!("package/{name}.crate")]);
        name
    });
    let patch = format!("--config=patch.crates-io.gokern-abi.path={abi:?}");
    user.installs("crates", &["--path", &boot, &patch]);
    user.runs_programs_without_a_package();
    user.works_in_a_package();
}
