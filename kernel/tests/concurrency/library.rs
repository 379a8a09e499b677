use crate::support::{in_parallel, ms};
use core::cell::Cell;
use gokern::collections::{BTreeSet, HashMap, HashSet};
use gokern::prelude::*;
use gokern::time::{SystemTime, UNIX_EPOCH};

#[test]
fn hash_tables_work_as_in_std_and_each_has_its_own_order() {
    let mut counts = HashMap::new();
    for word in "a b a c a".split(' ') {
        *counts.entry(word.to_string()).or_insert(0) += 1;
    }
    assert_eq!(
        (counts["a"], counts.get("z"), counts.clone().into_values().sum::<i32>()),
        (3, None, 5)
    );
    assert_eq!(&HashSet::from([1, 2]) & &HashSet::from([2, 3]), HashSet::from([2]));
    let order = || (0..100).collect::<HashSet<_>>().into_iter().collect::<Vec<_>>();
    assert_ne!(order(), order());
}

#[test]
fn system_time_is_a_recent_date_and_advances() {
    let start = SystemTime::now();
    let years = start.duration_since(UNIX_EPOCH).unwrap().as_secs() / 31_556_952;
    assert!((55..130).contains(&years), "{years}");
    sleep(ms(2));
    assert!(start.elapsed().unwrap() >= ms(2));
    assert_eq!(start.duration_since(start + ms(5)).unwrap_err().duration(), ms(5));
}

#[test]
fn getrandom_gives_unbiased_bytes_that_never_repeat() {
    let words: BTreeSet<_> = in_parallel(100, |_| getrandom::u64().unwrap()).into_iter().collect();
    assert_eq!(words.len(), 100);
    let mut buffers = [[0; 4001]; 3];
    getrandom_02::getrandom(&mut buffers[0]).unwrap();
    getrandom_03::fill(&mut buffers[1]).unwrap();
    getrandom::fill(&mut buffers[2]).unwrap();
    for buffer in &buffers {
        let set_bit_count: u32 = buffer.iter().map(|byte| byte.count_ones()).sum();
        assert!((15_400..16_600).contains(&set_bit_count), "{set_bit_count}");
    }
}

#[test]
fn critical_sections_exclude_every_core_and_nest() {
    let total = critical_section::Mutex::new(Cell::new(0));
    in_parallel(6, |_| {
        for _ in 0..3000 {
            critical_section::with(|outer| {
                let seen = black_box(total.borrow(outer)).get();
                critical_section::with(|inner| black_box(total.borrow(inner)).set(seen + 1));
            });
        }
    });
    assert_eq!(total.into_inner().get(), 18_000);
}

#[test]
fn libm_supplies_floating_point_functions() {
    assert!((gokern::libm::sin(black_box(core::f64::consts::FRAC_PI_6)) - 0.5).abs() < 1e-15);
}
