//! The collector: one forced collection, short-lived trees beside a long-lived one, and a map.

use crate::measure::{beside, micros, per_operation, time};
use bench_catalog::{PEAK_MEMORY, WORST_PAUSE};
use gokern::collections::HashMap;
use gokern::gc::{self, Gc, GcMutex, Trace};
use gokern::prelude::*;

/// The nodes of trees of depth 21 and 14.
const LIVE_NODES: u64 = (1 << 22) - 1;
const SHORT_LIVED_NODES: u64 = (1 << 15) - 1;

pub fn gc_call(samples: u64) -> Vec<f64> {
    let before = gc::stats().collections;
    let call = |_| {
        // Lets the spinner get back to its work.
        sleep(Duration::from_millis(1));
        black_box(build(3));
        micros(time(runtime::gc))
    };
    let calls = beside(1, || {}, || (0..samples).map(call).collect());
    assert!(gc::stats().collections - before >= samples);
    calls
}

/// Nanoseconds for each node.
pub fn trees(count: u64) -> f64 {
    let Churn { per_node, worst_pause, peak_bytes } = churn(LIVE_NODES, count);
    println!("{WORST_PAUSE} {worst_pause}");
    println!("{PEAK_MEMORY} {}", peak_bytes as f64 / f64::from(1 << 20));
    per_node
}

/// The worst pause, in microseconds.
pub fn trees_tenth(count: u64) -> f64 {
    churn(LIVE_NODES / 10, count).worst_pause
}

struct Churn {
    per_node: f64,
    worst_pause: f64,
    peak_bytes: usize,
}

fn churn(live_nodes: u64, count: u64) -> Churn {
    // The first collection is not counted: an emulator has yet to translate its code.
    runtime::gc();
    gc::debug::take_worst_pause();
    // What the heap has kept from an earlier workload counts as this one's.
    let free = runtime::memory().free + runtime::memory().collected;
    let (live, mut least_free) = (build(live_nodes), free);
    let per_node = per_operation(count * SHORT_LIVED_NODES, || {
        for _ in 0..count {
            assert_eq!(nodes(&black_box(build(SHORT_LIVED_NODES))), SHORT_LIVED_NODES);
            least_free = least_free.min(runtime::memory().free);
        }
    });
    assert_eq!(nodes(&live), live_nodes);
    let worst_pause = micros(gc::debug::take_worst_pause());
    Churn { per_node, worst_pause, peak_bytes: free - least_free }
}

type Tree = Option<Gc<Node>>;

#[derive(Trace)]
struct Node {
    left: Tree,
    right: Tree,
}

fn build(nodes: u64) -> Tree {
    let below = nodes.checked_sub(1)?;
    Some(Gc::new(Node { left: build(below / 2), right: build(below - below / 2) }))
}

fn nodes(tree: &Tree) -> u64 {
    tree.as_ref().map_or(0, |node| 1 + nodes(&node.left) + nodes(&node.right))
}

const MAP_ENTRY_COUNT: u64 = 100_000;

struct Entry {
    id: u64,
    checksum: u64,
}

/// Nanoseconds for each step, which inserts an entry, removes the oldest and reads another.
pub fn map_churn(count: u64) -> f64 {
    let map = Gc::new(GcMutex::new(HashMap::new()));
    let insert =
        |id: u64| _ = map.lock().insert(id.to_string(), Gc::new(Entry { id, checksum: !id }));
    (0..MAP_ENTRY_COUNT).for_each(insert);
    let per_step = per_operation(count, || {
        for oldest in 0..count {
            insert(oldest + MAP_ENTRY_COUNT);
            assert!(map.lock().remove(&oldest.to_string()).is_some());
            let id = oldest + 1 + oldest * 7919 % MAP_ENTRY_COUNT;
            let entry = map.lock()[&id.to_string()].clone();
            assert_eq!((entry.id, entry.checksum), (id, !id));
        }
    });
    assert_eq!(map.lock().len() as u64, MAP_ENTRY_COUNT);
    per_step
}
