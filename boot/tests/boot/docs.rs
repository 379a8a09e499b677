//! Every Rust example in the manual and in the kernel's rustdoc builds, and the
//! fragments run.

use crate::harness::{Program, root};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use std::fmt::Write;
use std::fs;

/// The Rust blocks of `markdown`, with rustdoc's hidden lines shown.
fn blocks(markdown: &str, languages: &[&str]) -> Vec<String> {
    let events: Vec<_> = pulldown_cmark::TextMergeStream::new(Parser::new(markdown)).collect();
    let block = |pair: &[Event<'_>; 2]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(code)]
            if languages.contains(&&**language) =>
        {
            Some(
                code.lines()
                    .map(|line| line.strip_prefix("# ").unwrap_or(line))
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        }
        _ => None,
    };
    events.array_windows().filter_map(block).collect()
}

fn examples() -> Vec<String> {
    let read = |pattern: &str| {
        let files =
            glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(root().to_str().unwrap())));
        files.unwrap().map(|file| fs::read_to_string(file.unwrap()).unwrap())
    };
    let rustdoc = |source: String| {
        let comments = source.lines().map(|line| {
            let text =
                ["///", "//!"].iter().find_map(|marker| line.trim_start().strip_prefix(marker));
            text.unwrap_or_default().strip_prefix(' ').unwrap_or_default()
        });
        blocks(&comments.collect::<Vec<_>>().join("\n"), &["", "no_run"])
    };
    let pages =
        read("README.md").chain(read("docs/*.md")).flat_map(|page| blocks(&page, &["rust"]));
    pages.chain(read("kernel/src/**/*.rs").flat_map(rustdoc)).collect()
}

#[test]
fn examples_build_and_fragments_run() {
    let examples = examples();
    assert!(examples.len() > 10, "found only {}", examples.len());
    let (mut items, mut calls) = (String::new(), String::new());
    for (number, example) in examples.iter().enumerate() {
        if example.contains("fn main(") {
            // A whole program may wait for input, or leave a spinner behind.
            writeln!(items, "mod example_{number} {{\n{}\n}}", example.replace("#![no_std]", ""))
                .unwrap();
        } else {
            writeln!(calls, "{{\n{example}\n}}").unwrap();
        }
    }
    let program = format!("{items}\nfn main() {{\n{calls}\nprintln!(\"all examples ran\");\n}}");
    Program::new(&program).run(&[]).ends_with("all examples ran");
}
