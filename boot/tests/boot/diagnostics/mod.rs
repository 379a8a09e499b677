//! Traces, profiles, dumps and the debugger, judged by the tools that people use.

mod debugger;
mod dumps;
mod profile;
mod trace;

const ONE_CORE: [&str; 3] = ["--smp", "1", "--icount"];

/// A goroutine's name, as Rust source and as itself.
const AWKWARD_SOURCE: &str = r#""a\"b\n\u{1b}[2J\\é""#;
const AWKWARD: &str = "a\"b\n\u{1b}[2J\\é";
