//! The table that says whether an instruction may be preempted asynchronously.
//!
//! It lists the exceptions. Invariant: ranges are sorted, and neither empty nor
//! overlapping.

use crate::image_offset;
use crate::prologue::PREFIX_LEN;
use alloc::vec::Vec;

/// A range of instructions that are not safe points: start, end and [`Reason`],
/// with the addresses as image offsets.
pub type UnsafeRange = [u32; 3];

/// Why a range holds no safe points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Written in assembly: rustc left no room for a check.
    Assembly,
    /// A function placed in `.text.nopreempt`.
    Section,
    /// Marked with `unsafe_range!`.
    Marked,
    /// From a load of `rsp` to the next jump: what lies below it may still be in use.
    StackSwitch,
}

impl Reason {
    /// The reason recorded in a range.
    pub fn of(range: &UnsafeRange) -> Self {
        [Self::Assembly, Self::Section, Self::Marked, Self::StackSwitch][range[2] as usize]
    }
}

/// Sorts `ranges` into a table. Where two overlap, the earlier keeps the overlap.
pub fn build(mut ranges: Vec<UnsafeRange>) -> Vec<UnsafeRange> {
    ranges.sort_unstable();
    let mut covered = 0;
    ranges.retain_mut(|[start, end, _]| {
        *start = covered.max(*start);
        covered = covered.max(*end);
        start < end
    });
    ranges
}

/// The same table with fewer ranges to search: neighbouring assembly functions are
/// joined across their padding, which is too short to hold a function that has a check.
pub fn compact(table: &[UnsafeRange]) -> Vec<UnsafeRange> {
    let is_assembly = |range: &UnsafeRange| Reason::of(range) == Reason::Assembly;
    let runs =
        table.chunk_by(|a, b| is_assembly(a) && is_assembly(b) && b[0] - a[1] < PREFIX_LEN as u32);
    runs.map(|run| [run[0][0], run[run.len() - 1][1], run[0][2]]).collect()
}

/// Whether a goroutine about to execute the instruction at `pc` may be preempted.
pub fn is_safe_point(table: &[UnsafeRange], pc: u64) -> bool {
    image_offset(pc).is_some_and(|offset| {
        let first_not_before = table.partition_point(|&[_, end, _]| end <= offset);
        table.get(first_not_before).is_none_or(|&[start, ..]| offset < start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::IMAGE_BASE;

    #[test]
    fn table_covers_exactly_the_ranges_given() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let ranges: Vec<UnsafeRange> = (0..random.usize(..12))
                .map(|_| {
                    let start = random.u32(..100);
                    [start, start + random.u32(..20), 0]
                })
                .collect();
            let table = build(ranges.clone());
            for pc in 0..125 {
                let listed = ranges.iter().any(|&[start, end, _]| (start..end).contains(&pc));
                assert_eq!(is_safe_point(&table, IMAGE_BASE + u64::from(pc)), !listed);
            }
        }
    }

    #[test]
    fn code_outside_the_program_is_unsafe() {
        assert!(!is_safe_point(&[], 0x1000));
    }
}
