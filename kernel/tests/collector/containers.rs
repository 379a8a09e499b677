//! Every kind of container keeps what it holds, and lets a dead cycle through it be freed.

use crate::common::{Address, Object, VALUE, collect, create_object};
use crate::support::{Ledger, Tracked};
use core::cmp::{Ordering, Reverse};
use core::hash::{Hash, Hasher};
use gokern::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use gokern::gc::{Gc, GcCell, GcMutex, Trace};
use gokern::prelude::*;

/// What closes each cycle. It is a valid key of any collection.
#[derive(Clone, Trace)]
struct Key(Gc<Anchor>);

#[derive(Trace)]
struct Anchor {
    holder: GcMutex<Option<Box<dyn Holder>>>,
    tracked: Tracked,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.tracked.number.cmp(&other.0.tracked.number)
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.tracked.number.hash(state);
    }
}

trait Holder: Trace + Send {}
impl<T: Trace + Send> Holder for T {}

#[derive(Trace)]
enum Variants<T> {
    Unit,
    Tuple(u8, T),
    Struct { text: String, item: T },
}

/// Checks `wrap` as the value of an object, and as the data of a mutex.
#[track_caller]
fn check_container<T: Trace + Send + Sync + 'static>(wrap: fn(Key) -> T) {
    let ledger = Ledger::default();
    let create_key =
        || Key(Gc::new(Anchor { holder: GcMutex::new(None), tracked: ledger.issue(7) }));
    let create_cycle = |hold: &dyn Fn(Key) -> Box<dyn Holder>| {
        let key = create_key();
        *key.0.holder.lock() = Some(hold(key.clone()));
    };
    let live = (Gc::new(wrap(create_key())), Gc::new(GcMutex::new(wrap(create_key()))));
    create_cycle(&|key| Box::new(Gc::new(wrap(key))));
    create_cycle(&|key| Box::new(wrap(key)));
    assert_eq!(ledger.outstanding(), 4);
    for _ in 0..2 {
        collect();
        assert_eq!(ledger.outstanding(), 2);
    }
    drop(live);
    collect();
    assert_eq!(ledger.outstanding(), 0);
}

#[test]
fn inline_containers() {
    check_container(|key| key);
    check_container(Some);
    check_container(Ok::<_, String>);
    check_container(Err::<&str, _>);
    check_container(|key| (1_u8, "text", Reverse(key)));
    check_container(|key| [None, Some(key)]);
    check_container(|key| {
        core::array::from_fn::<_, 300, _>(|index| (index == 299).then(|| key.clone()))
    });
    check_container(|key| GcCell::new(Some(key.0)));
    check_container(GcMutex::new);
}

#[test]
fn enums() {
    check_container(|key| [Variants::Unit, Variants::Tuple(1, key)]);
    check_container(|item| Variants::Struct { text: "text".into(), item });
}

#[test]
fn boxes_and_trait_objects() {
    check_container(Box::new);
    check_container(|key| Box::<[Key]>::from([key]));
    check_container(|key| vec![Box::new(1) as Box<dyn Holder + Sync>, Box::new(vec![key])]);
    check_container(|key| Box::new(GcMutex::new(vec![GcMutex::new(GcCell::new(key.0))])));
}

#[test]
fn sequences() {
    check_container(|key| vec![key]);
    check_container(|key| {
        Vec::from_iter((0..5000).map(|index| (index == 4999).then(|| key.clone())))
    });
    check_container(|key| Gc::<[Key]>::from([key]));
    check_container(|key| LinkedList::from([key]));
    check_container(|key| BinaryHeap::from([key]));
    check_container(|key| {
        let mut wrapped_around = VecDeque::with_capacity(2);
        wrapped_around.push_back(Some(key));
        wrapped_around.push_front(None);
        wrapped_around
    });
}

#[test]
fn maps_and_sets() {
    check_container(|key| HashMap::from([(String::from("name"), key)]));
    check_container(|key| HashMap::from([(key, 1)]));
    check_container(|key| HashSet::from([key]));
    check_container(|key| BTreeMap::from([(1, key)]));
    check_container(|key| BTreeMap::from([(key, 1)]));
    check_container(|key| BTreeSet::from([key]));
}

#[test]
fn a_deep_chain_of_boxes_needs_little_stack() {
    #[derive(Trace)]
    enum Chain {
        End(Key),
        Boxed(Box<Chain>),
    }
    let check = || {
        check_container(|key| {
            (0..20_000).fold(Chain::End(key), |rest, _| Chain::Boxed(Box::new(rest)))
        })
    };
    gokern::Builder::new().stack_limit(32 << 10).go(check).join();
}

#[test]
fn a_large_map_in_an_object_needs_few_work_buffers() {
    const COUNT: usize = 100_000;
    let map = Gc::new(BTreeMap::from_iter((0..COUNT).map(|key| (key, Gc::new(Gc::new(key))))));
    collect();
    // The work items of all entries together would take 1.5 MiB.
    let mut blocks = Vec::with_capacity(runtime::memory().total >> 16);
    let previous_percent = gokern::gc::set_percent(None);
    while runtime::memory().free > 512 << 10 {
        blocks.push(black_box(Vec::<u8>::with_capacity(64 << 10)));
    }
    runtime::gc();
    drop(blocks);
    gokern::gc::set_percent(previous_percent);
    assert!(map.iter().all(|(key, value)| ***value == *key));
}

#[test]
fn types_without_a_gc_need_no_derive() {
    struct Plain {
        children: Vec<Plain>,
        callback: Option<Box<dyn Fn() -> u8 + Send + Sync>>,
        names: sync::Mutex<HashMap<&'static str, String>>,
    }
    #[derive(Trace)]
    struct Pair<T>(T, T);
    let plain =
        Plain { children: Vec::new(), callback: Some(Box::new(|| 7)), names: Default::default() };
    let objects = (Gc::new(plain), Gc::new(vec![Some("text")]), Gc::new(Pair("a", "b")));
    collect();
    assert!(objects.0.children.is_empty() && objects.0.names.lock().is_empty());
    assert_eq!(objects.0.callback.as_ref().map(|callback| callback()), Some(7));
    assert_eq!((objects.1[0], objects.2.0, objects.2.1), (Some("text"), "a", "b"));
}

#[test]
fn a_gc_that_cannot_be_traced_is_a_root_until_its_holder_is_dropped() {
    #[derive(Trace)]
    struct Untraced {
        shared: Arc<Gc<Object>>,
        closure: Box<dyn Fn() -> Object + Send + Sync>,
        #[trace(skip)]
        skipped: sync::Mutex<Gc<Object>>,
    }
    let objects = [(); 3].map(|()| create_object());
    let addresses = objects.each_ref().map(|object| Address::of(&**object));
    let [shared, captured, skipped] = objects;
    let holder = Gc::new(Untraced {
        shared: Arc::new(shared),
        closure: Box::new(move || *captured),
        skipped: skipped.into(),
    });
    collect();
    assert_eq!([**holder.shared, (holder.closure)(), **holder.skipped.lock()], [VALUE; 3]);
    drop(holder);
    collect();
    collect();
    assert_eq!(addresses.map(Address::is_allocated), [false; 3]);
}
