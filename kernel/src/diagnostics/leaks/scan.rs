//! Finding the words in memory that could be pointers into the heap or into a stack.

use crate::arch::collector::load_chunk;
use arrayvec::ArrayVec;
use core::arch::x86_64::{
    __m128i, _mm_add_epi32, _mm_cmpeq_epi8, _mm_cmpgt_epi32, _mm_movemask_epi8, _mm_or_si128,
    _mm_set_epi32, _mm_set1_epi8,
};
use core::ops::Range;

const CHUNK_SIZE: usize = size_of::<__m128i>();
/// The index of the byte that tells the regions of `memory`'s address table apart.
pub const REGION_BYTE_INDEX: usize = 5;
/// That byte, in the two regions of the heap.
pub const HEAP_REGION_BYTES: [u8; 2] = [0x80, 0xf4];
/// The high halves of the addresses of stacks.
const STACK_HIGH_HALVES: Range<i32> = 0x2000..0x8000;
/// Most memory has no pointers, and is skipped this many bytes at a time.
const STRIDE: usize = 4 * CHUNK_SIZE;

/// The words that one call of [`find_pointers`] found.
pub type Pointers = ArrayVec<usize, { 2 * STRIDE }>;

/// Finds the words in `range` that could point into the heap, at any alignment, since packed structs
/// can hold such pointers, and the aligned words that could point into a stack. It stops when
/// `pointers` is nearly full, and returns the part of `range` that is left, if any.
///
/// # Safety
/// The pages that `range` touches are mapped.
#[inline(always)]
pub unsafe fn find_pointers(range: Range<usize>, pointers: &mut Pointers) -> Option<Range<usize>> {
    let last_offset = range.len().checked_sub(size_of::<usize>())?;
    let mut chunk = range.start & !(CHUNK_SIZE - 1);
    while chunk < range.end {
        // SAFETY: an aligned chunk that overlaps `range` lies in one of its pages.
        let (mut candidates, len) = unsafe { find_candidates(chunk, range.end) };
        if candidates != 0 {
            if pointers.remaining_capacity() < STRIDE {
                return Some(chunk - REGION_BYTE_INDEX..range.end);
            }
            while candidates != 0 {
                let address = chunk + candidates.trailing_zeros() as usize - REGION_BYTE_INDEX;
                candidates &= candidates - 1;
                if address.wrapping_sub(range.start) <= last_offset {
                    // SAFETY: the word is within `range`.
                    let word = unsafe { read_word(address) };
                    // Its top 16 bits are all ones or all zeros.
                    if word.wrapping_add(1 << 48) >> 49 == 0 {
                        pointers.push(word);
                    }
                }
            }
        }
        chunk += len;
    }
    None
}

/// A bit for each byte from `address` that could be a pointer's region byte, and how many bytes it
/// examined: a stride if that ends by `end`, and otherwise a chunk.
///
/// # Safety
/// `address` is aligned to a chunk, and the chunks from there that start below `end` are mapped.
#[inline(always)]
unsafe fn find_candidates(address: usize, end: usize) -> (u64, usize) {
    // SAFETY: the caller's promise; SSE2 is part of x86-64.
    unsafe {
        let to_bits = |matches| u64::from(_mm_movemask_epi8(matches) as u16);
        if address + STRIDE > end {
            return (to_bits(match_region_bytes(address)), CHUNK_SIZE);
        }
        let [a, b, c, d] =
            core::array::from_fn(|index| match_region_bytes(address + index * CHUNK_SIZE));
        if to_bits(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) == 0 {
            return (0, STRIDE);
        }
        (to_bits(a) | to_bits(b) << 16 | to_bits(c) << 32 | to_bits(d) << 48, STRIDE)
    }
}

/// All ones in each byte of the chunk at `address` that could be a pointer's region byte. For a
/// stack address it also sets the rest of the high half, which only adds words to examine.
///
/// # Safety
/// The chunk is aligned and mapped.
#[inline(always)]
unsafe fn match_region_bytes(address: usize) -> __m128i {
    // SAFETY: the caller's promise; SSE2 is part of x86-64.
    unsafe {
        let chunk = load_chunk(address);
        let [direct, mapped] =
            HEAP_REGION_BYTES.map(|byte| _mm_cmpeq_epi8(chunk, _mm_set1_epi8(byte as i8)));
        // The bias moves the range to the top of `i32`. No low half can exceed its limit.
        let bias = i32::MAX - (STACK_HIGH_HALVES.end - 1);
        let limit = STACK_HIGH_HALVES.start + bias - 1;
        let biased = _mm_add_epi32(chunk, _mm_set_epi32(bias, 0, bias, 0));
        let stack = _mm_cmpgt_epi32(biased, _mm_set_epi32(limit, i32::MAX, limit, i32::MAX));
        _mm_or_si128(_mm_or_si128(direct, mapped), stack)
    }
}

/// The word at `address`, which need not be aligned.
///
/// # Safety
/// Its bytes are mapped.
#[inline(always)]
pub unsafe fn read_word(address: usize) -> usize {
    #[repr(C, packed)]
    struct Unaligned(usize);
    // SAFETY: the caller's promise.
    unsafe { core::ptr::with_exposed_provenance::<Unaligned>(address).read_volatile() }.0
}
