//! Goroutines rewire one graph during constant collection, and check it against a model
//! that holds only numbers.

use crate::support::{in_parallel, wait_until};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use gokern::collections::{HashMap, HashSet};
use gokern::gc::{self, Gc, GcCell, GcMutex, Trace, debug};
use gokern::prelude::*;

const WORKERS: usize = 6;
const STEPS: u64 = 4000;
/// A worker waits rather than take more steps than this for each collection.
const STEPS_PER_COLLECTION: u64 = 100;
const ANCHORS: usize = 256;

type Edge = Option<Gc<Node>>;

#[derive(Trace)]
struct Node {
    id: usize,
    name: String,
    edges: Edges,
}

#[derive(Trace)]
enum Edges {
    Cells(Gc<[GcCell<Edge>]>),
    Locked(GcMutex<Vec<Edge>>),
}

impl Node {
    fn count_edges(&self) -> usize {
        match &self.edges {
            Edges::Cells(cells) => cells.len(),
            Edges::Locked(edges) => edges.lock().len(),
        }
    }

    fn get_edge(&self, index: usize) -> Edge {
        match &self.edges {
            Edges::Cells(cells) => cells[index].get(),
            Edges::Locked(edges) => edges.lock()[index].clone(),
        }
    }

    /// Returns the previous edge. From a mutex, that is the very `Gc` that was in it.
    fn replace_edge(&self, index: usize, edge: Edge) -> Edge {
        match &self.edges {
            Edges::Cells(cells) if index.is_multiple_of(2) => cells[index].replace(edge),
            Edges::Cells(cells) => (cells[index].get(), cells[index].set(edge)).0,
            Edges::Locked(edges) => core::mem::replace(&mut edges.lock()[index], edge),
        }
    }
}

/// The id at the end of each edge. An edge and its model change under one lock.
struct Model([sync::Mutex<HashMap<(usize, usize), usize>>; 16]);

impl Model {
    fn follow_edge(&self, from: &Node, index: usize) -> Edge {
        let model = self.0[from.id % 16].lock();
        let to = from.get_edge(index);
        assert_eq!(to.as_ref().map(|to| to.id), model.get(&(from.id, index)).copied());
        to.inspect(|to| assert_eq!(to.name.parse(), Ok(to.id)))
    }

    fn replace_edge(&self, from: &Node, index: usize, to: Edge) -> Edge {
        let mut model = self.0[from.id % 16].lock();
        let expected = match &to {
            Some(to) => model.insert((from.id, index), to.id),
            None => model.remove(&(from.id, index)),
        };
        let previous = from.replace_edge(index, to);
        assert_eq!(previous.as_ref().map(|previous| previous.id), expected);
        previous
    }

    /// Checks all that `root` leads to, and returns how many nodes that is.
    fn check_graph(&self, root: Gc<Node>) -> usize {
        let (mut seen, mut pending) = (HashSet::new(), vec![root]);
        while let Some(node) = pending.pop() {
            let next = (0..node.count_edges()).filter_map(|index| self.follow_edge(&node, index));
            pending.extend(next.filter(|next| seen.insert(next.id)));
        }
        seen.len()
    }
}

fn create_node(degree: usize) -> Gc<Node> {
    static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
    let id = NEXT_ID.fetch_add(1, SeqCst);
    let edges = match id % 2 {
        0 => Edges::Cells(Gc::from_fn(degree, |_| GcCell::default())),
        _ => Edges::Locked(GcMutex::new(vec![None; degree])),
    };
    Gc::new(Node { id, name: id.to_string(), edges })
}

#[test]
fn a_graph_that_is_rewired_matches_its_model() {
    debug::set_poison(true);
    let (model, root, must_end) =
        (Model(Default::default()), create_node(ANCHORS), AtomicBool::new(false));
    (0..ANCHORS).for_each(|index| _ = model.replace_edge(&root, index, Some(create_node(3))));
    let (first_cycle, (tx, rx)) = (gc::stats().collections, chan(4));

    let work = |seed| {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut held = create_node(1);
        for step in 0..STEPS {
            wait_until(|| gc::stats().collections - first_cycle >= step / STEPS_PER_COLLECTION);
            let mut from = model.follow_edge(&root, random.usize(..ANCHORS)).unwrap();
            for _ in 0..random.u8(..6) {
                from = model.follow_edge(&from, random.usize(..from.count_edges())).unwrap_or(from);
            }
            let index = random.usize(..from.count_edges());
            match random.u8(..10) {
                0..3 => {
                    let new = create_node(random.usize(1..5));
                    let previous = model.replace_edge(&from, index, Some(new.clone()));
                    model.replace_edge(&new, 0, previous);
                }
                // What the edge led to may now be only on this stack.
                3..7 => held = model.replace_edge(&from, index, Some(held)).unwrap_or(from),
                7 => _ = model.replace_edge(&from, index, None),
                8 => _ = tx.try_send(core::mem::replace(&mut held, from)),
                _ => held = rx.try_recv().unwrap_or(held),
            }
        }
    };
    scope(|s| {
        s.go(|| {
            // Forced and automatic collections treat busy mutexes differently.
            while !must_end.load(SeqCst) {
                debug::collect_around(yield_now);
                let cycle = gc::stats().collections;
                while gc::stats().collections == cycle {
                    Gc::new([0_u8; 30_000]);
                }
            }
        });
        in_parallel(WORKERS, work);
        must_end.store(true, SeqCst);
    });
    runtime::gc();
    assert!(model.check_graph(root) > 2 * ANCHORS);
}
