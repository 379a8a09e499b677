//! The sizes to which the heap rounds small blocks: steps of 16 bytes up to 128,
//! then four steps to each doubling.
//!
//! Every step is a power of two, so a size that is a multiple of an alignment
//! rounds to a class that is one too.

use core::alloc::Layout;

/// The smallest class.
pub const MIN_SIZE: usize = 16;
/// The largest class.
pub const MAX_SIZE: usize = 8192;
/// The alignment that spans have, and so the most that a class can promise.
pub const MAX_ALIGN: usize = 4096;
/// How many classes there are.
pub const COUNT: usize = 32;

const SIZES: [u16; COUNT] = {
    let mut sizes = [MIN_SIZE as u16; COUNT];
    let mut class = 1;
    while class < COUNT {
        let below = sizes[class - 1];
        sizes[class] = below + if below < 128 { 16 } else { 1 << (below.ilog2() - 2) };
        class += 1;
    }
    sizes
};

/// The class for each count of 16-byte units.
const CLASSES: &[u8; MAX_SIZE / MIN_SIZE + 1] = &{
    let mut classes = [0; _];
    let (mut units, mut class) = (0, 0);
    while units < classes.len() {
        class += (units * MIN_SIZE > SIZES[class] as usize) as usize;
        classes[units] = class as u8;
        units += 1;
    }
    classes
};

/// One of the sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeClass(u8);

impl SizeClass {
    /// The smallest class that suits `layout`, unless it needs whole pages.
    #[inline]
    pub fn of(layout: Layout) -> Option<Self> {
        let size = layout.pad_to_align().size();
        (size <= MAX_SIZE && layout.align() <= MAX_ALIGN)
            .then(|| Self(CLASSES[size.div_ceil(MIN_SIZE)]))
    }

    /// Every class, smallest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..COUNT as u8).map(Self)
    }

    /// A number below [`COUNT`].
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % COUNT
    }

    /// The size of a block.
    #[inline]
    pub fn size(self) -> usize {
        SIZES[self.index()].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gets_an_aligned_and_snug_class() {
        for align in (0..=MAX_ALIGN.ilog2()).map(|shift| 1 << shift) {
            for size in 1..=MAX_SIZE {
                let layout = Layout::from_size_align(size, align).unwrap();
                let (needed, given) =
                    (layout.pad_to_align().size(), SizeClass::of(layout).unwrap().size());
                assert!(given >= needed && given < needed + MIN_SIZE.max(needed / 4));
                assert_eq!(given % align, 0);
            }
        }
        assert_eq!(SizeClass::of(Layout::new::<[u8; MAX_SIZE + 1]>()), None);
    }
}
