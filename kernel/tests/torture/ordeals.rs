//! The things that a worker can be asked to do.

use crate::support::{Ledger, in_parallel, us};
use crate::verdict::{check, check_eq};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;
use fastrand::Rng;
use gokern::gc::{Gc, GcCell, GcMutex, Trace};
use gokern::prelude::*;
use gokern::sync::{Condvar, Mutex, RwLock, Semaphore, WaitGroup};

#[path = "../../examples/common/register_file.rs"]
mod register_file;
use register_file::{RegisterFile, Vectors};

pub const ORDEALS: [fn(&mut Rng, &Common); 13] = [
    spawn, traffic, locks, timers, contexts, deep_stack, crowd, unwind, allocate, collect,
    registers, arithmetic, permits,
];

/// How many crowds have been seen to hold packed stacks.
pub static PACKINGS: AtomicU64 = AtomicU64::new(0);

/// What all workers share.
#[derive(Default)]
pub struct Common {
    ledger: Ledger,
    increments: AtomicU64,
    total: Mutex<u64>,
    twins: RwLock<[u64; 2]>,
    /// Blocks that wait to be checked and freed, on whichever core.
    blocks: Mutex<Vec<(u8, Vec<u8>)>>,
    /// Lists that any worker may take, so that objects move between stacks and the heap.
    shelf: [GcCell<List>; 4],
}

impl Common {
    pub fn check(&self) {
        let increments = self.increments.load(SeqCst);
        check_eq((*self.total.lock(), *self.twins.read()), (increments, [increments; 2]));
        check_eq(self.ledger.outstanding(), 0);
        self.blocks.lock().iter().for_each(check_block);
    }

    /// Does what a fault might, to show that the checks notice. Returns whether it could.
    pub fn damage_a_block(&self) -> bool {
        let mut blocks = self.blocks.lock();
        let byte = blocks.iter_mut().find_map(|(_, block)| block.last_mut());
        byte.map(|byte| *byte = !*byte).is_some()
    }
}

fn spawn(random: &mut Rng, common: &Common) {
    let count = random.usize(1..400);
    let numbers = in_parallel(count, |number| common.ledger.issue(number));
    check!(numbers.iter().map(|tracked| tracked.number).eq(0..count));
}

fn traffic(random: &mut Rng, common: &Common) {
    let (count, (a, b)) =
        (random.usize(1..200), (chan(random.usize(..3)), chan(random.usize(..3))));
    let issue = |number| common.ledger.issue(number);
    let sums = in_parallel(4, |role| match role {
        0 => (0..count)
            .map(|n| select! { send(a.0, issue(n)) -> _ => n, send(b.0, issue(n)) -> _ => n })
            .sum(),
        1 => (0..count).filter(|&n| a.0.send(issue(n)).is_ok()).sum(),
        _ => {
            let attempt = || {
                select! {
                    recv(a.1) -> got => got.ok(),
                    recv(b.1) -> got => got.ok(),
                    default(us(30)) => None,
                }
            };
            core::iter::repeat_with(attempt)
                .flatten()
                .take(count)
                .map(|got| got.number)
                .sum::<usize>()
        }
    });
    check_eq(sums[0] + sums[1], sums[2] + sums[3]);
}

fn locks(random: &mut Rng, common: &Common) {
    for _ in 0..random.u32(..200) {
        let mut dawdle = || (random.u8(..30) == 0).then(yield_now);
        let mut total = common.total.lock();
        let seen = *black_box(&mut *total);
        dawdle();
        *total = seen + 1;
        drop(total);

        let mut twins = common.twins.write();
        black_box(&mut *twins)[0] += 1;
        dawdle();
        black_box(&mut *twins)[1] += 1;
        drop(twins);

        let twins = common.twins.read();
        check_eq(black_box(&*twins)[0], (dawdle(), black_box(&*twins)[1]).1);
        common.increments.fetch_add(1, SeqCst);
    }
}

fn timers(random: &mut Rng, _: &Common) {
    let (timer, shared) = (time::Timer::new(us(0)), Arc::new((Mutex::new(0), Condvar::new())));
    let mut expected = 0;
    for _ in 0..10 {
        let (delay, shared, start) = (us(random.u64(..100)), shared.clone(), Instant::now());
        timer.reset(delay);
        let call =
            time::after_func(delay, move || (*shared.0.lock() += 1, shared.1.notify_all()).1);
        if random.bool() {
            check!(timer.channel().recv().unwrap() >= start + delay);
        }
        expected += u32::from(!(random.bool() && call.stop()));
    }
    check_eq(*shared.1.wait_while(shared.0.lock(), |calls| *calls < expected), expected);
}

fn contexts(random: &mut Rng, _: &Common) {
    let (root, cancel) = Context::background().with_timeout(us(random.u64(..2000)));
    let mut tree = vec![root];
    for _ in 0..20 {
        let parent = &tree[random.usize(..tree.len())];
        tree.push(
            if random.bool() {
                parent.with_cancel()
            } else {
                parent.with_timeout(us(random.u64(..3000)))
            }
            .0,
        );
    }
    in_parallel(tree.len(), |number| {
        (number == 10).then(|| cancel.cancel());
        check!(tree[number].done().recv().is_err() && tree[number].err().is_some());
    });
}

#[inline(never)]
fn descend(depth: u64, at_bottom: &dyn Fn()) {
    let locals = [depth; 24];
    black_box(&locals);
    if depth == 0 {
        at_bottom()
    } else {
        descend(depth - 1, at_bottom)
    }
    check_eq(*black_box(&locals), [depth; 24]);
}

fn deep_stack(random: &mut Rng, _: &Common) {
    let depth = random.u64(..2000);
    match random.bool() {
        true => go(move || descend(depth, &yield_now)).join(),
        false => go(move || runtime::no_preempt(|| descend(depth / 10, &|| ()))).join(),
    }
}

/// Enough parked goroutines that some are packed, each with a lender's counter to bump.
fn crowd(random: &mut Rng, _: &Common) {
    /// A page and a page table.
    const UNPACKED_SIZE: usize = 8 << 10;
    let (arrived, gate, pairs) = (WaitGroup::new(), WaitGroup::new(), random.usize(1..300));
    arrived.add(pairs);
    gate.add(1);
    in_parallel(pairs + 1, |number| {
        if number == pairs {
            arrived.wait();
            PACKINGS
                .fetch_add((runtime::memory().stacks < 2 * pairs * UNPACKED_SIZE).into(), SeqCst);
            return gate.done();
        }
        let mut lent = number;
        scope(|s| {
            _ = s
                .go(|| (descend(number as u64 % 8, &|| (arrived.done(), gate.wait()).1), lent += 1))
        });
        check_eq(lent, number + 1);
    });
}

fn unwind(random: &mut Rng, common: &Common) {
    let failed = recover(|| {
        let _held = (common.ledger.issue(0), common.total.lock());
        descend(random.u64(..10), &|| panic!("on purpose"));
    });
    check_eq(failed.unwrap_err().message(), "on purpose");
}

fn allocate(random: &mut Rng, common: &Common) {
    for _ in 0..50 {
        let (fill, bits) = (random.u8(..), random.u32(..16));
        let block = vec![fill; random.usize(..1 << bits)];
        let mut blocks = common.blocks.lock();
        blocks.push((fill, block));
        let oldest = (blocks.len() > 40).then(|| blocks.swap_remove(random.usize(..40)));
        drop(blocks);
        oldest.iter().for_each(check_block);
    }
}

fn check_block((fill, block): &(u8, Vec<u8>)) {
    check!(block.iter().all(|byte| byte == fill), "a block has changed");
}

/// Each link's number is how many follow it. Its successor is in a cell or behind a lock.
#[derive(Trace)]
enum Link {
    Cell(u32, GcCell<List>),
    Locked(u32, GcMutex<Box<List>>),
}

type List = Option<Gc<Link>>;

impl Link {
    fn new(number: u32, next: List) -> Self {
        match number % 8 {
            0 => Self::Locked(number, GcMutex::new(Box::new(next))),
            _ => Self::Cell(number, GcCell::new(next)),
        }
    }

    fn get_number(&self) -> u32 {
        let (Self::Cell(number, _) | Self::Locked(number, _)) = self;
        *number
    }

    fn replace_next(&self, next: List) -> List {
        match self {
            Self::Cell(_, cell) => (cell.get(), cell.set(next)).0,
            Self::Locked(_, mutex) => core::mem::replace(&mut **mutex.lock(), next),
        }
    }
}

fn reverse(mut rest: List) -> List {
    let mut reversed = None;
    while let Some(link) = rest {
        rest = link.replace_next(reversed);
        reversed = Some(link);
    }
    reversed
}

/// Trades a new list for another worker's, and reverses that in place, and back. The
/// write barrier must follow.
fn collect(random: &mut Rng, common: &Common) {
    let count = random.u32(1..500);
    let new = (0..count).fold(None, |next, number| Some(Gc::new(Link::new(number, next))));
    let collection = random.bool().then(|| go(runtime::gc));
    let mut list = common.shelf[random.usize(..common.shelf.len())].replace(new);
    let len = list.as_ref().map_or(0, |first| first.get_number() + 1);
    for _ in 0..random.u8(1..10) {
        list = reverse(black_box(reverse(list)));
    }
    collection.into_iter().for_each(gokern::JoinHandle::join);
    let links = core::iter::successors(list, |link| link.replace_next(None));
    check!(links.map(|link| link.get_number()).eq((0..len).rev()));
}

fn registers(random: &mut Rng, _: &Common) {
    let loaded = RegisterFile::random(random.u64(..), Vectors::widest());
    check_eq(loaded.hold_for(random.u64(1..300_000)), loaded);
}

/// Sums that the compiler keeps in vector registers. They are whole numbers, and so exact.
fn arithmetic(random: &mut Rng, _: &Common) {
    type Lanes = [f64; 16];
    #[inline(never)]
    fn add(sums: &mut Lanes, steps: &Lanes, turns: u32) {
        for _ in 0..turns {
            *sums = core::array::from_fn(|lane| sums[lane] + steps[lane]);
        }
    }
    let steps = core::array::from_fn(|_| f64::from(random.u16(..)));
    let (mut sums, calls, turns) = ([0.0; _], random.u32(..100), random.u32(..100));
    (0..calls).for_each(|_| add(&mut sums, &steps, turns));
    check_eq(sums, steps.map(|step| step * f64::from(calls * turns)));
}

fn permits(random: &mut Rng, _: &Common) {
    let limit = random.usize(1..4);
    let (semaphore, inside) = (Semaphore::new(limit), AtomicU64::new(0));
    in_parallel(random.usize(1..20), |_| {
        let _permit = semaphore.acquire();
        check!(inside.fetch_add(1, SeqCst) < limit as u64);
        yield_now();
        inside.fetch_sub(1, SeqCst);
    });
    check_eq(semaphore.available_permits(), limit);
}
