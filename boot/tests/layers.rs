//! The kernel's imports point one way.
//!
//! In each file of [`ORDERED`], `mod` lines that have no blank line between them are one
//! layer. A module may name only the modules of earlier layers.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "a panic gives the line")]

use proc_macro2::{TokenStream, TokenTree};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The files that declare their modules from the bottom up, as patterns.
const ORDERED: [&str; 5] =
    ["lib.rs", "gc/mod.rs", "gc/heap/mod.rs", "sched/mod.rs", "sched/*/mod.rs"];

/// The names along a path, from the crate's root.
type Names = Vec<String>;

#[test]
fn no_import_points_upward() {
    let faults = upward_imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernel/src"));
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn every_way_of_naming_a_higher_module_is_seen() {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(root.path().join(name), text).unwrap();
    write("lib.rs", "mod low;\nmod peer;\n\npub mod high;\n\npub use high::{Thing, other};");
    write("high.rs", "use crate::low; #[macro_export] macro_rules! shout { () => {} }");
    write("low.rs", "/// [`crate::high`]\nmacro_rules! m { () => { $crate::high::other() } }");
    assert_eq!(upward_imports(root.path()), Names::new());
    for import in [
        "use crate::{low::{a, b}, high::other};",
        "use super::high;",
        "use crate::Thing;",
        "use crate::peer;",
        "fn f() { println!(\"{}\", crate::high::other()) }",
        "fn f() { crate::shout!() }",
    ] {
        write("low.rs", import);
        assert_eq!(upward_imports(root.path()).len(), 1, "{import}");
    }
}

fn upward_imports(root: &Path) -> Vec<String> {
    let sources: Vec<_> = files(root, "**/*.rs").map(|file| Source::read(root, &file)).collect();
    let mut faults = Vec::new();
    for parent in ORDERED.iter().flat_map(|pattern| files(root, pattern)) {
        let parent = Source::read(root, &parent);
        let (layers, homes) = (parent.layers(), parent.homes(&sources));
        let child = |names: &Names| names.strip_prefix(&*parent.module)?.first().cloned();
        for source in &sources {
            let Some(from) = child(&source.module) else { continue };
            for path in source.paths() {
                let Some(to) = child(&path).and_then(|name| homes.get(&name)) else { continue };
                if *to != from && layers[to] >= layers[&from] {
                    let (module, path) = (source.module.join("::"), path.join("::"));
                    faults.push(format!("{module} names {path}, but {to} is not below {from}"));
                }
            }
        }
    }
    faults
}

fn files(root: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let root = glob::Pattern::escape(root.to_str().unwrap());
    glob::glob(&format!("{root}/{pattern}")).unwrap().map(Result::unwrap)
}

struct Source {
    module: Names,
    text: String,
}

impl Source {
    fn read(root: &Path, file: &Path) -> Self {
        let path = file.strip_prefix(root).unwrap().with_extension("");
        let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
        let module = names.filter(|name| name != "mod" && name != "lib").collect();
        Self { module, text: fs::read_to_string(file).unwrap() }
    }

    /// The number of the layer of each module that is declared here.
    fn layers(&self) -> HashMap<String, usize> {
        let declared = |line: &str| {
            let name = line
                .trim_start_matches("pub ")
                .trim_start_matches("pub(crate) ")
                .strip_prefix("mod ")?
                .strip_suffix(';')?;
            Some(name.to_owned())
        };
        let mut layers = HashMap::new();
        for (layer, paragraph) in self.text.split("\n\n").enumerate() {
            layers.extend(paragraph.lines().filter_map(declared).map(|name| (name, layer)));
        }
        layers
    }

    /// For each name in this module, the child that it is or comes from.
    fn homes(&self, sources: &[Self]) -> HashMap<String, String> {
        let layers = self.layers();
        let mut homes: HashMap<_, _> =
            layers.keys().map(|name| (name.clone(), name.clone())).collect();
        for path in paths(self.text.parse().unwrap(), &|name| layers.contains_key(name)) {
            homes.entry(path.last().unwrap().clone()).or_insert(path[0].clone());
        }
        // An exported macro is named at the root, wherever it is written.
        for source in sources.iter().filter(|_| self.module.is_empty()) {
            for after in source.text.split("#[macro_export]").skip(1) {
                let name = after.split_once("macro_rules!").unwrap().1.split_whitespace().next();
                homes.entry(name.unwrap().to_owned()).or_insert(source.module[0].clone());
            }
        }
        homes
    }

    /// The paths that leave this module, each made absolute.
    fn paths(&self) -> impl Iterator<Item = Names> {
        let found = paths(self.text.parse().unwrap(), &|name| name == "crate" || name == "super");
        found.into_iter().map(|path| {
            path.into_iter().fold(self.module.clone(), |mut names, name| {
                match &*name {
                    "crate" => names.clear(),
                    "super" => _ = names.pop(),
                    _ => names.push(name),
                }
                names
            })
        })
    }
}

/// The paths whose first name `starts` one. `$crate` is left out: it is the user's code
/// that names what a macro expands to.
fn paths(tokens: TokenStream, starts: &dyn Fn(&str) -> bool) -> Vec<Names> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let paths_at = |at: usize| match &tokens[at] {
        TokenTree::Group(group) => paths(group.stream(), starts),
        TokenTree::Ident(name) if starts(&name.to_string()) => match &tokens[..at] {
            [.., last] if is(last, '$') => Vec::new(),
            [.., first, second] if is(first, ':') && is(second, ':') => Vec::new(),
            _ => branches(&tokens[at..]),
        },
        _ => Vec::new(),
    };
    (0..tokens.len()).flat_map(paths_at).collect()
}

/// The paths of the tree that `tokens` begin with, such as `a::{b, c::d}`.
fn branches(tokens: &[TokenTree]) -> Vec<Names> {
    match tokens {
        [TokenTree::Ident(name), first, second, rest @ ..] if is(first, ':') && is(second, ':') => {
            branches(rest).into_iter().map(|tail| [vec![name.to_string()], tail].concat()).collect()
        }
        [TokenTree::Ident(name), ..] => vec![vec![name.to_string()]],
        [TokenTree::Group(group), ..] => {
            let inner: Vec<_> = group.stream().into_iter().collect();
            inner.split(|token| is(token, ',')).flat_map(branches).collect()
        }
        _ => vec![Names::new()],
    }
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
