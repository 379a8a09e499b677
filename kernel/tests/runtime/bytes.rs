//! The kernel's `memcpy` and `memcmp`. `black_box` keeps the compiler from expanding the calls.

use core::cmp::Ordering;
use gokern::prelude::*;

const MAX_LEN: usize = 70;

#[test]
fn a_copy_of_any_length_and_alignment_writes_exactly_its_bytes() {
    let source = Vec::from_iter(1..=MAX_LEN as u8 + 3);
    for (len, offset) in (0..=MAX_LEN).flat_map(|len| (0..9).map(move |offset| (len, offset))) {
        let mut target = [0; MAX_LEN + 16];
        target[offset..][..len].copy_from_slice(black_box(&source[3..][..len]));
        let get_expected = |index: usize| source[3..][..len].get(index.wrapping_sub(offset));
        assert!((0..target.len()).all(|index| target[index] == *get_expected(index).unwrap_or(&0)));
    }
}

#[test]
fn the_first_difference_decides_a_comparison() {
    let compare = |left: &[u8], right: &[u8]| black_box(left).cmp(black_box(right));
    for len in 0..=MAX_LEN {
        let (mut left, mut right) = ([0x80; MAX_LEN + 1], [0x80; MAX_LEN + 1]);
        left[len] = 0;
        assert_eq!(compare(&left[..len], &right[..len]), Ordering::Equal);
        // Each new difference comes before those already there, and has the opposite sign.
        for index in (0..len).rev() {
            core::mem::swap(&mut left, &mut right);
            left[index] = 0x7f;
            assert_eq!(compare(&left[..len], &right[..len]), Ordering::Less);
            assert_eq!(compare(&right[..len], &left[..len]), Ordering::Greater);
        }
    }
}
