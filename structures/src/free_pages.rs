//! Which pages are free, and the lowest run of a given length, in logarithmic time.
//!
//! A bitmap holds the truth. A binary tree above it summarises the free runs of
//! each subtree, so a search never enters one that cannot satisfy it. Taking the
//! lowest run keeps long runs whole.
//!
//! Single pages come and go in bursts, so the tree hears of changes to one word only
//! when another word is needed.

use core::ops::Range;

const WORD: usize = u64::BITS as usize;

/// The free pages at a subtree's start, its longest run, and those at its end.
pub type Summary = [u32; 3];

/// The set of free pages.
pub struct FreePages<'a> {
    /// A set bit is a free page.
    words: &'a mut [u64],
    /// Node 1 is the root, and node `words.len() + i` summarises word `i`.
    tree: &'a mut [Summary],
    count: usize,
    /// The word whose summary is out of date.
    open: Option<usize>,
    /// No word below the one, or above the other, has a free page.
    lowest: usize,
    highest: usize,
}

impl<'a> FreePages<'a> {
    /// How many words `pages` pages need. They need twice as many summaries.
    pub fn words_for(pages: usize) -> usize {
        pages.div_ceil(WORD).next_power_of_two()
    }

    /// A set with no free page, kept in zeroed storage.
    pub fn new(words: &'a mut [u64], tree: &'a mut [Summary]) -> Self {
        assert!(words.len().is_power_of_two() && tree.len() == 2 * words.len());
        Self { words, tree, count: 0, open: None, lowest: 0, highest: 0 }
    }

    /// How many pages are free.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The first page of the lowest free run of `len` pages.
    pub fn find_run(&mut self, len: usize) -> Option<usize> {
        self.close();
        self.find(len)
    }

    /// Takes the lowest run of `len` pages, and returns its first.
    pub fn take_run(&mut self, len: usize) -> Option<usize> {
        let first = self.find_run(len)?;
        self.toggle(first..first + len, true);
        Some(first)
    }

    /// Takes the lowest free page and the free pages that follow it, up to `max_len`
    /// pages or the next multiple of 64.
    pub fn take_lowest_run(&mut self, max_len: usize) -> Option<Range<usize>> {
        if self.words[self.lowest] == 0 {
            self.lowest = self.outermost_word(0)?;
        }
        let run = runs(self.words[self.lowest]).next()?;
        let first = self.lowest * WORD + run.start;
        let pages = first..first + run.len().min(max_len);
        self.toggle(pages.clone(), true);
        Some(pages)
    }

    /// Takes the lowest free page.
    #[inline]
    pub fn take_lowest(&mut self) -> Option<usize> {
        if self.words[self.lowest] == 0 {
            self.lowest = self.outermost_word(0)?;
        }
        Some(self.take_bit(self.lowest, self.words[self.lowest].trailing_zeros()))
    }

    /// Takes the highest free page.
    #[inline]
    pub fn take_highest(&mut self) -> Option<usize> {
        if self.words[self.highest] == 0 {
            self.highest = self.outermost_word(1)?;
        }
        Some(self.take_bit(self.highest, self.words[self.highest].ilog2()))
    }

    /// Takes exactly `pages`, if they are all free.
    pub fn take_exactly(&mut self, pages: Range<usize>) -> bool {
        let is_free = |(word, mask): (usize, u64)| {
            self.words.get(word).is_some_and(|bits| bits & mask == mask)
        };
        let all_free = masks(pages.clone()).all(is_free);
        if all_free {
            self.toggle(pages, true);
        }
        all_free
    }

    /// Frees `pages`, none of which is free.
    pub fn release(&mut self, pages: Range<usize>) {
        if !pages.is_empty() {
            self.lowest = self.lowest.min(pages.start / WORD);
            self.highest = self.highest.max((pages.end - 1) / WORD);
            self.toggle(pages, false);
        }
    }

    /// The first word with a free page, from the bottom if `side` is 0, or the top if it is 1.
    fn outermost_word(&mut self, side: usize) -> Option<usize> {
        self.close();
        let mut node = (self.count != 0).then_some(1)?;
        while node < self.words.len() {
            let outer = 2 * node + side;
            node = if self.tree[outer][1] != 0 { outer } else { outer ^ 1 };
        }
        Some(node - self.words.len())
    }

    #[inline]
    fn take_bit(&mut self, word: usize, bit: u32) -> usize {
        if self.open != Some(word) {
            self.close();
            self.open = Some(word);
        }
        self.words[word] ^= 1 << bit;
        self.count -= 1;
        word * WORD + bit as usize
    }

    fn find(&self, len: usize) -> Option<usize> {
        if len == 0 || (self.tree[1][1] as usize) < len {
            return None;
        }
        let (mut node, mut start, mut half) = (1, 0, self.words.len() * WORD / 2);
        while node < self.words.len() {
            let ([_, longest, tail], [head, ..]) = (self.tree[2 * node], self.tree[2 * node + 1]);
            if longest as usize >= len {
                node *= 2;
            } else if (tail + head) as usize >= len {
                return Some(start + half - tail as usize);
            } else {
                (node, start) = (2 * node + 1, start + half);
            }
            half /= 2;
        }
        let mut runs = runs(self.words[node - self.words.len()]);
        runs.find(|run| run.len() >= len).map(|run| start + run.start)
    }

    fn toggle(&mut self, pages: Range<usize>, are_free: bool) {
        if pages.is_empty() {
            return;
        }
        let words = pages.start / WORD..pages.end.div_ceil(WORD);
        if self.open != Some(words.start) {
            self.close();
        }
        for (word, mask) in masks(pages.clone()) {
            let bits = &mut self.words[word];
            assert_eq!(*bits & mask, if are_free { mask } else { 0 }, "page freed twice");
            *bits ^= mask;
        }
        self.count = if are_free { self.count - pages.len() } else { self.count + pages.len() };
        self.open = (words.len() == 1).then_some(words.start);
        if self.open.is_none() {
            self.summarise(words);
        }
    }

    fn close(&mut self) {
        if let Some(word) = self.open.take() {
            self.summarise(word..word + 1);
        }
    }

    fn summarise(&mut self, words: Range<usize>) {
        let leaves = self.words.len();
        for word in words.clone() {
            let bits = self.words[word];
            let longest = runs(bits).map(|run| run.len() as u32).max().unwrap_or(0);
            self.tree[leaves + word] = [bits.trailing_ones(), longest, bits.leading_ones()];
        }
        let (mut low, mut high) = (leaves + words.start, leaves + words.end - 1);
        let mut half = WORD as u32;
        while low > 1 {
            (low, high) = (low / 2, high / 2);
            let before = self.tree[low];
            for node in low..high + 1 {
                self.tree[node] = merge(self.tree[2 * node], self.tree[2 * node + 1], half);
            }
            if low == high && self.tree[low] == before {
                return;
            }
            half *= 2;
        }
    }
}

/// The summary of two neighbours, each of `half` pages.
fn merge(left: Summary, right: Summary, half: u32) -> Summary {
    let head = if left[0] == half { half + right[0] } else { left[0] };
    let tail = if right[2] == half { half + left[2] } else { right[2] };
    [head, left[1].max(right[1]).max(left[2] + right[0]), tail]
}

/// The words that `pages` touches, each with the mask of its bits.
fn masks(pages: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (pages.start / WORD..pages.end.div_ceil(WORD)).map(move |word| {
        let from_start = u64::MAX << pages.start.saturating_sub(word * WORD);
        let up_to_end = u64::MAX >> ((word + 1) * WORD).saturating_sub(pages.end);
        (word, from_start & up_to_end)
    })
}

/// The runs of set bits, lowest first.
fn runs(mut bits: u64) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let start = (bits != 0).then(|| bits.trailing_zeros())?;
        let end = start + (bits >> start).trailing_ones();
        bits &= u64::MAX.unbounded_shl(end);
        Some(start as usize..end as usize)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_run_ends_at_max_len_a_taken_page_or_a_word_boundary() {
        let (mut words, mut tree) = ([0; 4], [Summary::default(); 8]);
        let mut pages = FreePages::new(&mut words, &mut tree);
        pages.release(3..10);
        pages.release(120..140);
        let runs = Vec::from_iter(core::iter::from_fn(|| pages.take_lowest_run(6)));
        assert_eq!(runs, [3..9, 9..10, 120..126, 126..128, 128..134, 134..140]);
        assert_eq!((pages.count(), pages.find_run(1)), (0, None));
    }

    #[test]
    fn agrees_with_a_linear_first_fit() {
        const PAGES: usize = 1000;
        let mut random = fastrand::Rng::with_seed(5);
        let mut words = vec![0; FreePages::words_for(PAGES)];
        let mut tree = vec![Summary::default(); 2 * words.len()];
        let mut pages = FreePages::new(&mut words, &mut tree);
        pages.release(0..PAGES);
        let (mut model, mut taken) = ([true; PAGES], Vec::<Range<usize>>::new());
        for _ in 0..20_000 {
            let longest = random.choice([2, 20, 300]).unwrap();
            let len = random.usize(1..longest);
            let is_free = |start: usize| {
                model.get(start..start + len).is_some_and(|run| !run.contains(&false))
            };
            let start = match random.u8(..4) {
                0 => {
                    let start = random.usize(..PAGES);
                    assert_eq!(pages.take_exactly(start..start + len), is_free(start));
                    is_free(start).then_some(start)
                }
                1 if len == 1 => {
                    let lowest = model.iter().position(|&free| free);
                    assert_eq!(pages.take_lowest(), lowest);
                    lowest
                }
                2 if len == 1 => {
                    let highest = model.iter().rposition(|&free| free);
                    assert_eq!(pages.take_highest(), highest);
                    highest
                }
                1 | 2 => {
                    let lowest = (0..PAGES).find(|&start| is_free(start));
                    assert_eq!(pages.find_run(len), lowest);
                    assert_eq!(pages.take_run(len), lowest);
                    lowest
                }
                _ if taken.is_empty() => None,
                _ => {
                    let run = taken.swap_remove(random.usize(..taken.len()));
                    pages.release(run.clone());
                    model[run].fill(true);
                    None
                }
            };
            if let Some(start) = start {
                model[start..start + len].fill(false);
                taken.push(start..start + len);
            }
            assert_eq!(pages.count(), model.iter().filter(|&&free| free).count());
        }
    }
}
