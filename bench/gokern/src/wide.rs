//! Less common shapes of work, in nanoseconds an operation.

use crate::measure::{nanos, per_operation, produce, sum_of_workers};
use bench_catalog::PRINTED;
use bench_catalog::work::{block, scramble, sleeper_offset, sum_below};
use gokern::prelude::*;
use gokern::{Builder, Select};

pub fn message_256(messages: u64) -> f64 {
    per_operation(messages, || {
        let (sender, receiver) = chan::<[u64; 32]>(128);
        go(move || (0..messages).for_each(|value| sender.send([value; 32]).unwrap()));
        let sum: u64 = receiver.iter().map(|message| message.iter().sum::<u64>()).sum();
        assert_eq!(sum, 32 * sum_below(messages));
    })
}

pub fn select_64(size: u64) -> f64 {
    let each = size.div_ceil(64);
    per_operation(64 * each, || {
        let channels = [(); 64].map(|()| chan(16));
        let mut select = Select::new();
        for (sender, receiver) in &channels {
            produce(sender.clone(), each);
            select.recv(receiver);
        }
        let mut sum = 0;
        for _ in 0..64 * each {
            let chosen = select.select();
            let (_, receiver) = &channels[chosen.index()];
            sum += chosen.recv(receiver).unwrap();
        }
        assert_eq!(sum, 64 * sum_below(each));
    })
}

/// Counts falling asleep and waking, but not the wait between, when all are asleep.
pub fn sleepers(count: u64) -> f64 {
    let mut wait = Duration::from_micros(10 * count);
    loop {
        let (start, asleep, awake) =
            (Instant::now(), sync::WaitGroup::new(), sync::WaitGroup::new());
        asleep.add(count);
        for index in 0..count {
            let deadline = start + wait + sleeper_offset(index);
            let asleep = asleep.clone();
            awake.go(move || {
                asleep.done();
                time::sleep_until(deadline);
                assert!(Instant::now() >= deadline);
            });
        }
        asleep.wait();
        let falling_asleep = start.elapsed();
        awake.wait();
        if falling_asleep < wait {
            return nanos(falling_asleep + (start + wait).elapsed()) / count as f64;
        }
        wait = falling_asleep * 3 / 2;
    }
}

pub fn rwlock(size: u64) -> f64 {
    let writes = size.div_ceil(800);
    per_operation(800 * writes, || {
        let pair = sync::RwLock::new((0, 0));
        let consistent_reads = sum_of_workers(8, || {
            let mut consistent = 0;
            for _ in 0..writes {
                for _ in 0..99 {
                    let pair = pair.read();
                    consistent += u64::from(pair.0 == pair.1);
                }
                let mut pair = pair.write();
                *pair = (pair.0 + 1, pair.1 + 1);
            }
            consistent
        });
        assert_eq!((consistent_reads, pair.into_inner().0), (8 * 99 * writes, 8 * writes));
    })
}

/// Pinned, so that on 2 Ps every block is freed on the other core.
pub fn allocate(size: u64) -> f64 {
    let batches = size.div_ceil(64);
    per_operation(64 * batches, || {
        let (sender, receiver) = chan::<Vec<Vec<u8>>>(16);
        let make =
            move || (0..batches).for_each(|_| sender.send((0..64).map(block).collect()).unwrap());
        let free = move || receiver.iter().flatten().map(|block| u64::from(block[0])).sum();
        Builder::new().pin(0).go(make);
        let consumer = Builder::new().pin(runtime::gomaxprocs() - 1).go(free);
        assert_eq!(64 * batches, consumer.join());
    })
}

pub fn copy_small(copies: u64) -> f64 {
    let (source, mut target) = (vec![1_u8; 512], vec![0; 512]);
    per_operation(copies, || {
        let mut sum = 0;
        for index in 0..copies as usize {
            let (offset, len) = (index % 64, 1 + index * 37 % 256);
            target[len - 1] = 0;
            target[..len].copy_from_slice(&source[offset..offset + len]);
            sum += u64::from(target[len - 1]);
        }
        assert_eq!(sum, copies);
    })
}

/// For each KiB.
pub fn copy_large(kibibytes: u64) -> f64 {
    const COPIES: u8 = 16;
    let len = kibibytes as usize * 1024;
    let (mut source, mut target) = (vec![1_u8; len], vec![2; len]);
    let cost = per_operation(u64::from(COPIES) * kibibytes, || {
        for copy in 0..COPIES {
            source[len - 1] = copy;
            black_box(&mut target).copy_from_slice(&source);
        }
    });
    assert!(source == target);
    cost
}

pub fn recursion(depth: u64) -> f64 {
    /// The caller's local is read after the call, so every frame is kept.
    #[inline(never)]
    fn descend(depth: u64, above: &u64) -> u64 {
        let here = above + 1;
        if depth == 0 { 0 } else { descend(depth - 1, black_box(&here)) + here }
    }

    per_operation(100 * depth, || {
        for _ in 0..100 {
            let diver = Builder::new().stack_limit(256 * depth as usize);
            assert_eq!(diver.go(move || descend(depth, &0)).join(), sum_below(depth + 1));
        }
    })
}

/// The driver checks the lines.
pub fn print(lines: u64) -> f64 {
    per_operation(lines, || (0..lines).for_each(|line| println!("{PRINTED} {line}")))
}

pub fn fan_out(size: u64) -> f64 {
    let each = size.div_ceil(64);
    let expected = 64 * scramble(each);
    per_operation(64 * each, || assert_eq!(sum_of_workers(64, || scramble(each)), expected))
}
