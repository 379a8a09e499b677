//! The leak search's record of what it has reached.

use alloc::vec::Vec;
use foldhash::fast::FixedState;
use gokern_structures::size_class;

/// With a fixed seed, so that a run under `--icount` replays.
pub type HashMap<K, V> = hashbrown::HashMap<K, V, FixedState>;

/// A set of aligned addresses, as a bitmap for each region that has any.
pub struct AddressSet {
    /// For each region's index, the position of its bitmap.
    regions: HashMap<usize, usize>,
    bitmaps: Vec<[u64; Self::WORDS_PER_REGION]>,
    /// The last entry of `regions` that was used, since neighbours tend to be reached together.
    last_region: (usize, usize),
}

impl AddressSet {
    const REGION_SIZE: usize = 16 << 10;
    const WORDS_PER_REGION: usize = Self::REGION_SIZE / size_class::MIN_SIZE / 64;

    pub fn with_capacity(region_count: usize) -> Self {
        Self {
            regions: HashMap::with_capacity_and_hasher(region_count, FixedState::default()),
            bitmaps: Vec::with_capacity(region_count),
            last_region: (usize::MAX, 0),
        }
    }

    /// Returns whether `address` is new.
    #[inline(always)]
    pub fn insert(&mut self, address: usize) -> bool {
        let (region, word_index, mask) = Self::split_address(address);
        if region != self.last_region.0 {
            self.select_region(region);
        }
        let word = &mut self.bitmaps[self.last_region.1][word_index];
        core::mem::replace(word, *word | mask) & mask == 0
    }

    pub fn contains(&self, address: usize) -> bool {
        let (region, word_index, mask) = Self::split_address(address);
        self.regions
            .get(&region)
            .is_some_and(|&position| self.bitmaps[position][word_index] & mask != 0)
    }

    #[inline(never)]
    fn select_region(&mut self, region: usize) {
        let position = *self.regions.entry(region).or_insert_with(|| {
            self.bitmaps.push([0; _]);
            self.bitmaps.len() - 1
        });
        self.last_region = (region, position);
    }

    #[inline(always)]
    fn split_address(address: usize) -> (usize, usize, u64) {
        let bit_index = address % Self::REGION_SIZE / size_class::MIN_SIZE;
        (address / Self::REGION_SIZE, bit_index / 64, 1 << (bit_index % 64))
    }
}
