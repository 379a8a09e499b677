use crate::common::{Address, assert_is_list, collect, create_list, iterate_list};
use crate::support::in_parallel;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;
use gokern::gc::{self, Gc, GcCell, GcMutex, debug};
use gokern::prelude::*;

#[test]
fn a_cycle_is_freed_and_poisoned() {
    // A neighbour keeps the span mapped.
    let (neighbour, first) = (create_list(1), create_list(100));
    let address = Address::of(&iterate_list(&first).nth(50).unwrap().number);
    iterate_list(&first).last().unwrap().next.set(Some(first));
    collect();
    assert!(!address.is_allocated());
    // SAFETY: the neighbour's span is mapped, and nothing writes to the free slot.
    assert_eq!(unsafe { *(address.0 as *const [u8; 8]) }, [debug::POISON; 8]);
    assert_is_list(&neighbour, 1);
}

#[test]
fn a_gc_does_not_keep_its_neighbours() {
    let pairs = (0..500).map(|_| (Gc::new([1_u64; 2]), Address::of(&*Gc::new([2_u64; 2]))));
    let (kept, dead): (Vec<_>, Vec<_>) = pairs.collect();
    collect();
    assert!(!dead.into_iter().any(Address::is_allocated));
    assert!(kept.iter().all(|kept| **kept == [1; 2]));
}

#[test]
fn a_cell_behaves_alike_inside_and_outside_an_object() {
    let (inside, outside) = (Gc::new(GcCell::new(None)), GcCell::new(None));
    for cell in [&*inside, &outside] {
        let [one, two] = [1, 2].map(|number| Some(Gc::new(number)));
        assert_eq!((cell.get(), cell.replace(one.clone())), (None, None));
        assert_eq!(cell.compare_exchange(Some(Gc::new(1)), None), Err(one.clone()));
        assert_eq!(cell.compare_exchange(one.clone(), two), Ok(one));
        collect();
        assert_eq!(cell.clone().get().as_deref(), Some(&2));
    }
}

#[test]
fn slices_of_every_size_keep_their_items() {
    let lens =
        (0..40).chain([126, 127, 128, 1022, 1023, 1024, 1500, 4095, 4096, 8191, 8192, 30_000]);
    let slices: Vec<_> =
        lens.map(|len| (len, Gc::from_fn(len, |index| Gc::new(index ^ len)))).collect();
    collect();
    create_list(10_000);
    for (len, slice) in slices {
        assert!(slice.iter().map(|item| **item ^ len).eq(0..len));
    }
}

#[test]
fn a_large_value_is_built_in_place() {
    const MORE_THAN_A_STACK: usize = 3 << 20;
    let object = Gc::new([1_u8; MORE_THAN_A_STACK]);
    let shared = Arc::new([2_u8; MORE_THAN_A_STACK]);
    assert_eq!((black_box(object).last(), black_box(shared).last()), (Some(&1), Some(&2)));
}

#[test]
fn slices_and_strings_are_made_and_compared_as_their_values() {
    let numbers: [Gc<[u8]>; 4] =
        [[1, 2].into(), vec![1, 2].into(), [1, 2][..].into(), (1..3).collect()];
    assert!(numbers.iter().all(|each| *each == numbers[0] && **each == [1, 2]));
    assert!(Gc::ptr_eq(&numbers[0], &numbers[0]) && !Gc::ptr_eq(&numbers[0], &numbers[1]));
    let text = GcCell::new(Gc::<str>::from("größe"));
    assert_eq!(
        format!("{} {:?} {:?}", text.get(), text.get(), numbers[0]),
        "größe \"größe\" [1, 2]"
    );
    assert_eq!(size_of::<Option<Gc<str>>>(), 8);
}

#[test]
fn alignment_is_honoured_even_for_empty_values() {
    macro_rules! check {
        ($($align:literal)*) => {$({
            #[repr(align($align))]
            struct Aligned<T>(T);
            for _ in 0..3 {
                let addresses = [
                    core::ptr::from_ref(&*Gc::new(Aligned(()))).addr(),
                    core::ptr::from_ref(&*Gc::new(Aligned(String::new()))).addr(),
                    Gc::from_fn(3, Aligned).as_ptr().addr(),
                ];
                assert!(addresses.iter().all(|&address| black_box(address) % $align == 0));
            }
        })*};
    }
    check!(32 256 4096 8192);
}

#[test]
fn locks_and_atomics_work_inside_objects() {
    let shared = Gc::new((AtomicU64::new(0), GcMutex::new(Vec::new())));
    in_parallel(4, |_| {
        for len in 1..50 {
            shared.0.fetch_add(1, SeqCst);
            shared.1.lock().push((len, create_list(len)));
            if len % 10 == 0 {
                collect();
            }
        }
    });
    assert_eq!(shared.0.load(SeqCst), 4 * 49);
    shared.1.lock().drain(..).for_each(|(len, first)| assert_is_list(&first, len));
}

#[test]
fn allocation_works_where_blocking_does_not() {
    let before = gc::stats().collections;
    let lists = [
        runtime::no_preempt(|| create_list(400_000)),
        runtime::stop_the_world(|| create_list(1000)),
    ];
    assert_eq!(gc::stats().collections, before);
    collect();
    assert_is_list(&lists[0], 400_000);
    assert_is_list(&lists[1], 1000);
}

#[test]
#[should_panic(expected = "blocking inside no_preempt or stop_the_world: runtime::gc")]
fn a_collection_cannot_be_forced_there() {
    runtime::stop_the_world(runtime::gc);
}
