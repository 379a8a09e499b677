//! Pointers that the optimizer has split.
//!
//! LLVM divides a local variable wherever the code reads a part of it. In an enum, one variant's
//! bytes can thus scatter another's pointer over registers and spill slots, and no scan for whole
//! words finds it. Counting a channel's handles does not help: a moved handle leaves stale copies,
//! and a forgotten one leaves nothing. So a block counts as reachable if one goroutine that can run
//! has all the bytes of its address.

use super::scan::{self, REGION_BYTE_INDEX};
use crate::arch::paging::PHYSICAL_MAP;
use crate::memory;
use core::ops::Range;
use gokern_abi::IMAGE_BASE;

/// A longer run of words that are neither pointers nor small integers is taken for a buffer, and
/// not for spill slots. Otherwise any array of random bytes on a stack would hide every leak.
const MAX_SPILL_RUN_WORDS: usize = 32;

/// The byte values in one goroutine's frames and registers, outside its whole pointers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    /// Adds the bytes of a part of a stack, or of saved registers.
    ///
    /// # Safety
    /// `range` is mapped, and its ends are aligned to words.
    pub unsafe fn add_range(&mut self, range: Range<usize>) {
        let (mut run, mut run_length) = (Self::default(), 0);
        // The zero ends the last run.
        // SAFETY: the caller's promise.
        for word in unsafe { read_words(range) }.chain([0]) {
            if is_whole_pointer(word) {
                self.end_run(&mut run, &mut run_length);
            } else if word <= u32::MAX as usize {
                self.end_run(&mut run, &mut run_length);
                self.add_word(word);
            } else {
                run.add_word(word);
                run_length += 1;
            }
        }
    }

    /// Adds the registers that could hold a pointer whose low bytes have yet to be joined to it.
    ///
    /// # Safety
    /// As for [`Self::add_range`].
    pub unsafe fn add_partial_pointers(&mut self, registers: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { read_words(registers) }
            .filter(|&word| word as u8 == 0)
            .for_each(|word| self.add_word(word));
    }

    /// Whether it has the bytes that every heap address has. Most goroutines' sets do not.
    pub fn can_form_addresses(&self) -> bool {
        self.contains(u8::MAX) && scan::HEAP_REGION_BYTES.iter().any(|&byte| self.contains(byte))
    }

    /// Whether it has every byte of `address`.
    pub fn can_form(&self, address: usize) -> bool {
        address.to_le_bytes()[..=REGION_BYTE_INDEX].iter().all(|&byte| self.contains(byte))
    }

    /// Whether it has every byte of `address` but the lowest two.
    pub fn can_form_near(&self, address: usize) -> bool {
        address.to_le_bytes()[2..=REGION_BYTE_INDEX].iter().all(|&byte| self.contains(byte))
    }

    fn end_run(&mut self, run: &mut Self, run_length: &mut usize) {
        let (run, run_length) = (core::mem::take(run), core::mem::take(run_length));
        if (1..=MAX_SPILL_RUN_WORDS).contains(&run_length) {
            self.0.iter_mut().zip(run.0).for_each(|(own, added)| *own |= added);
        }
    }

    fn add_word(&mut self, word: usize) {
        for byte in word.to_le_bytes() {
            self.0[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
    }

    fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] & 1 << (byte % 64) != 0
    }
}

/// # Safety
/// `range` stays mapped while the result is in use.
unsafe fn read_words(range: Range<usize>) -> impl Iterator<Item = usize> {
    // SAFETY: the caller's promise.
    range.step_by(size_of::<usize>()).map(|address| unsafe { scan::read_word(address) })
}

/// Whether `word` is an address in a region that holds the program, a stack or a heap.
fn is_whole_pointer(word: usize) -> bool {
    let physical_end = PHYSICAL_MAP + 2 * memory::bytes_total().max(4 << 30);
    matches!(word >> 40, 0x20..0x80 | 0xff_ffc0 | 0xff_ffe0 | 0xff_fff4 | 0xff_fff5)
        || (PHYSICAL_MAP..physical_end).contains(&word)
        || (IMAGE_BASE..IMAGE_BASE + (1 << 30)).contains(&(word as u64))
}
