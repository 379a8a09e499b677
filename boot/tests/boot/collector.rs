//! What only the host can see of the collector: compile errors, variables and traces.

use crate::harness::{Program, assert_has, gokern, run};
use crate::kernel::{SHORT_SLICES, passes};

#[test]
fn kernel_tests() {
    passes("collector", &["--skip=latency::", "--smp=2", "--mem=96M"]);
}

#[test]
fn latency() {
    passes("collector", &["latency::", "--smp=1", "--icount", "--include-ignored"]);
}

#[test]
fn leak_detection() {
    passes("leaks", &["--smp=2", "--mem=512M", SHORT_SLICES]);
}

#[test]
fn rewiring_on_four_cores_with_short_slices() {
    passes("collector", &["graph", "--mem=96M", "--smp", "4", SHORT_SLICES]);
}

#[test]
#[ignore = "slow"]
fn kernel_tests_on_other_machines() {
    for (suite, memory) in [("collector", "--mem=96M"), ("leaks", "--mem=512M")] {
        passes(suite, &["--skip=latency::", memory, "--smp=4", "--cpu=qemu64", SHORT_SLICES]);
        // Here interrupts land between any two instructions, not only between blocks.
        passes(suite, &["--skip=latency::", memory, "--smp=1", "--icount", SHORT_SLICES]);
    }
}

const IMPORTS: &str = "use core::cell::*; use gokern::gc::*; use sync::*; \
                       type Edge = Option<Gc<u8>>; fn make<T>() -> T { loop {} }";

/// Requires that each of `cases`, as the body of a function, draws an error that has `texts`. The
/// error must point at the line of the case that ends with `// here`, or else at its first line.
#[track_caller]
fn assert_refused(cases: &[&str], texts: &[&str]) {
    // The harness puts two lines before the source.
    let (mut source, mut line_numbers) = (format!("{IMPORTS} fn main() {{}}\n"), Vec::new());
    for (index, case) in cases.iter().enumerate() {
        let offset = case.lines().position(|line| line.ends_with("// here")).unwrap_or(0);
        line_numbers.push(3 + source.lines().count() + offset);
        source += &format!("fn case_{index}() {{ {case}\n; }}\n");
    }
    let errors = Program::new(&source).run(&[]).fails_with(125, &[]).errors();
    for (line_number, case) in line_numbers.into_iter().zip(cases) {
        let is_expected = |error: &str| {
            let quotes_line =
                |line: &str| line.trim_start().starts_with(&format!("{line_number} |"));
            error.lines().any(quotes_line) && texts.iter().all(|text| error.contains(text))
        };
        assert!(errors.split("\nerror").any(is_expected), "{case} was not refused\n{errors}");
    }
}

#[test]
fn a_gc_in_an_ordinary_cell_or_lock_is_refused() {
    let cases = [
        "Gc::new(make::<Cell<Edge>>())",
        "Gc::new(make::<OnceCell<Gc<u8>>>())",
        "Gc::new(make::<(u8, Mutex<Edge>)>())",
        "Gc::new(make::<RwLock<GcCell<Edge>>>())",
        "Gc::new(make::<GcMutex<Vec<RefCell<Edge>>>>())",
        "Gc::new(make::<Mutex<gokern::collections::HashMap<u8, Edge>>>())",
        "Gc::from_fn(1, |_| make::<Mutex<Box<Edge>>>())",
        "let edge = make::<Edge>(); Gc::new(move || edge)",
        "#[derive(Trace)] struct Node {
            name: String,
            edges: Mutex<Vec<Gc<Node>>>, // here
        }",
        "#[derive(Trace)] enum Value<T> {
            Empty,
            List(Option<RefCell<Vec<Gc<T>>>>), // here
        }",
    ];
    assert_refused(&cases, &["cannot trace", "use `GcMutex` or `GcCell`"]);
}

#[test]
fn a_type_that_holds_a_gc_needs_the_derive() {
    let cases = [
        "struct Node {
            name: String,
            next: Edge, // here
        }
        Gc::new(make::<Node>())",
        "enum Value {
            Number(u8),
            List(Vec<Gc<Value>>), // here
        }
        Gc::new(make::<Value>())",
        "struct Inner(Edge);
        #[derive(Trace)] struct Outer {
            items: Vec<Inner>, // here
        }",
    ];
    assert_refused(&cases, &["cannot trace", "add `#[derive(Trace)]`"]);
}

#[test]
fn a_destructor_cannot_reach_a_neighbour() {
    let cases = [
        "#[derive(Trace)] struct Node {
            name: String,
            next: GcCell<Option<Gc<Node>>>, // here
        }
        impl Drop for Node { fn drop(&mut self) {} }",
        "#[derive(Trace)] struct Wrapper<T>(
            Vec<T>, // here
        );
        impl<T> Drop for Wrapper<T> { fn drop(&mut self) {} }",
    ];
    assert_refused(&cases, &["implements `Drop`", "move the `Drop` impl", "`#[trace(skip)]`"]);
}

#[test]
fn the_derive_refuses_what_it_cannot_expand() {
    assert_refused(
        &["#[derive(Trace)] #[repr(C, packed(2))] struct A(u8, Edge);"],
        &["remove `packed`"],
    );
    assert_refused(&["#[derive(Trace)] union A { byte: u8 }"], &["use an enum"]);
    assert_refused(&["#[derive(Trace)] struct A(#[trace(skp)] u8);"], &["`#[trace(skip)]`"]);
}

#[test]
fn the_derive_accepts_every_form_of_definition_without_warnings() {
    let program = Program::new(
        "use gokern::gc::{Gc, Trace};
        #[derive(Trace)] struct Unit;
        #[derive(Trace)] enum Never {}
        #[derive(Trace)] struct Generic<'a, T: Iterator, const N: usize = 1> where T::Item: Trace {
            text: &'a str,
            r#type: [T::Item; N],
            next: Option<Box<Self>>,
            #[cfg(false)] absent: u8,
        }
        #[derive(Trace)] struct Unsized<T: ?Sized>(Gc<u8>, T);
        fn main() {
            #[derive(Trace)] struct Local(Unit, Option<Never>);
            type Items = core::iter::Empty<u8>;
            let generic = Gc::new(Generic::<Items> { text: \"a\", r#type: [2], next: None });
            let boxed = Gc::new(Box::new(Unsized(Gc::new(1), [Gc::new(3_u8)])) as Box<Unsized<[Gc<u8>]>>);
            Gc::new(Local(Unit, None));
            runtime::gc();
            println!(\"{} {} {} {}\", generic.text, boxed.0, generic.r#type[0], boxed.1[0]);
        }",
    );
    let outcome = program.run(&[]).ends_with("a 1 2 3");
    assert!(!outcome.errors().contains("program.rs"), "{outcome}");
}

#[test]
fn a_gc_cannot_be_copied() {
    assert_refused(&["let gc = Gc::new(1); (gc, gc)"], &["does not implement the `Copy` trait"]);
}

#[test]
fn a_program_that_names_no_gc_has_none_of_the_collector() {
    let functions = |example| run(&mut gokern(["inspect", example, "--function", "gokern::gc::"]));
    functions("stop_the_world").succeeds();
    functions("sieve").fails_with(125, &["gokern::gc::"]);
    let leak_search = Program::new("fn main() { black_box(runtime::leaked_goroutines()); }");
    let inspect = ["inspect", "--function", "gokern::gc::"];
    run(gokern(inspect).arg(&leak_search.path)).fails_with(125, &["gokern::gc::"]);
}

#[test]
fn pauses_are_short_whatever_is_live() {
    let command = ["run", "gc_pauses", "--icount", "--smp=1", "--mem=2G"];
    let text = run(&mut gokern(command)).succeeds().text();
    let list_figures = |kind: &str| {
        let rows = text.lines().filter(|line| line.starts_with(kind));
        Vec::from_iter(
            rows.map(|row| row.split_whitespace().rev().nth(1).unwrap().parse::<u64>().unwrap()),
        )
    };
    let (pauses, searches) = (list_figures("pause"), list_figures("leak search"));
    assert!(pauses.len() == 5 && pauses.iter().all(|&nanos| nanos < 20_000), "{text}");
    assert!(
        searches
            .iter()
            .zip([50, 50, 100])
            .filter(|&(&nanos, millis)| nanos < millis * 1_000_000)
            .count()
            == 3,
        "{text}"
    );
}

#[test]
fn the_interpreter_runs_in_constant_memory() {
    let outcome = run(&mut gokern(["run", "interpreter", "--mem=48M"])).ends_with("collections");
    assert_has(&outcome.text(), &["(fibonacci 20) = 6765", "(repeat 300 round) = 300"]);
    let arguments = ["run", "interpreter", "--", "((lambda (x) (* x x)) 7)", "(+ y 1)"];
    run(&mut gokern(arguments)).fails_with(1, &["`y` is not defined"]);
}

#[test]
fn a_gc_neither_borrows_nor_shares_what_is_not_sync() {
    assert_refused(&["let local = 1; Gc::new(&local)"], &["does not live long enough"]);
    let shared = ["let cell = Gc::new(Cell::new(1)); go(move || cell.set(2))"];
    assert_refused(&shared, &["cannot be shared between threads"]);
}

#[test]
fn gctrace_prints_a_line_for_each_collection_that_gogc_allows() {
    let program = Program::new(
        "fn main() {
            (0..2500).for_each(|_| _ = gokern::gc::Gc::new([0_u8; 4096]));
            runtime::gc();
            println!(\"{} collections\", gokern::gc::stats().collections);
        }",
    );
    let lines = |gogc| {
        let outcome = run(program.command(&[]).env("GOGC", gogc).env("GODEBUG", "gctrace=1"));
        let errors = outcome.errors();
        let lines: Vec<_> = errors.lines().filter(|line| line.starts_with("gc ")).collect();
        let last = lines.last().unwrap();
        assert!(last.starts_with(&format!("gc {} @", lines.len())), "{outcome}");
        assert!(last.contains(" ms clock, ") && last.ends_with(" P (forced)"), "{outcome}");
        outcome.ends_with(&format!("{} collections", lines.len()));
        lines.len()
    };
    assert_eq!(lines("off"), 1);
    assert!(lines("25") > 6);
}

/// In a program of its own, so that the heap has no tables yet.
#[test]
fn the_first_object_gets_the_memory_of_idle_stacks() {
    let program = Program::new(
        "fn main() {
            let mut hoard = Vec::with_capacity(1 << 14);
            go(|| black_box(&black_box([1_u8; 900 << 10]))[0]).join();
            // Or these would take the idle stack.
            runtime::no_preempt(|| {
                while runtime::memory().free > runtime::memory().total / 32 - (100 << 10) {
                    hoard.push(black_box(Vec::<u8>::with_capacity(4096)));
                }
            });
            println!(\"made {}\", gokern::gc::Gc::new(1));
        }",
    );
    program.run(&["--smp", "1", "--mem", "40M"]).ends_with("made 1");
}

#[test]
fn the_barrier_is_in_the_safe_point_table_inlined_or_not() {
    let program = Program::new(
        "use gokern::gc::{Gc, GcCell};
        type Edge = Option<Gc<u8>>;
        #[inline(never)] fn inlines_it(cell: &GcCell<Edge>) { cell.set(black_box(None)) }
        fn main() {
            inlines_it(black_box(&GcCell::new(None)));
            black_box(GcCell::<Edge>::set as fn(&GcCell<Edge>, Edge))(&GcCell::new(None), None);
        }",
    );
    let outcome = run(gokern(["inspect"]).arg(&program.path));
    for function in ["inlines_it", ">::set"] {
        let is_its_range = |line: &str| line.contains(" marked ") && line.contains(function);
        assert!(outcome.text().lines().any(is_its_range), "{function}\n{outcome}");
    }
}
