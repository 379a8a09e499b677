//! `memcpy` and `memcmp`, with paths for the short strings that maps and formatting handle most.
//!
//! They replace the weak definitions in `compiler_builtins`, whose `memcpy` starts three `rep`
//! instructions at any length, and whose `memcmp` steps down through five word sizes.

use core::arch::asm;
use core::ffi::c_void;
use core::mem::MaybeUninit;

/// Calls to these are generated after LTO has discarded what looks unused.
#[used]
static KEPT_FUNCTIONS: (Memcpy, Memcmp) = (memcpy, memcmp);

type Memcpy = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
type Memcmp = unsafe extern "C" fn(*const c_void, *const c_void, usize) -> i32;

/// Unlike `read_unaligned`, an access through this cannot call `memcpy` in an unoptimized build.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// # Safety
/// As in C.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(target: *mut c_void, source: *const c_void, len: usize) -> *mut c_void {
    // SAFETY: each branch copies exactly `len` bytes. The ABI clears the direction flag.
    unsafe {
        if len > 32 {
            // The ends cover what whole words at an aligned target leave out.
            copy_ends::<u64>(target, source, len);
            let offset = target.addr().wrapping_neg() % 8;
            asm!(
                "rep movsq",
                inout("rdi") target.byte_add(offset) => _,
                inout("rsi") source.byte_add(offset) => _,
                inout("rcx") (len - offset) / 8 => _,
                options(nostack, preserves_flags),
            );
        } else if len >= 16 {
            copy_ends::<u128>(target, source, len);
        } else if len >= 8 {
            copy_ends::<u64>(target, source, len);
        } else if len >= 4 {
            copy_ends::<u32>(target, source, len);
        } else if len >= 2 {
            copy_ends::<u16>(target, source, len);
        } else if len == 1 {
            copy_ends::<u8>(target, source, len);
        }
    }
    target
}

/// Copies the first and the last `T` of `len` bytes, which may be uninitialized.
///
/// # Safety
/// As for `memcpy`, and `len` is at least the size of a `T`.
#[inline(always)]
unsafe fn copy_ends<T: Copy>(target: *mut c_void, source: *const c_void, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: the caller's promise.
    unsafe {
        (*target.cast::<Unaligned<MaybeUninit<T>>>()).0 = load(source, 0);
        (*target.byte_add(last).cast::<Unaligned<MaybeUninit<T>>>()).0 = load(source, last);
    }
}

/// # Safety
/// As in C.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const c_void, right: *const c_void, len: usize) -> i32 {
    // SAFETY: each load is within the `len` bytes.
    unsafe {
        if len <= 16 {
            return load_key(left, len).cmp(&load_key(right, len)) as i32;
        }
        let mut offset = 0;
        while offset < len - 16 && load::<u128>(left, offset) == load::<u128>(right, offset) {
            offset += 16;
        }
        offset = offset.min(len - 16);
        u128::from_be(load(left, offset)).cmp(&u128::from_be(load(right, offset))) as i32
    }
}

/// A number that orders strings of `len` bytes as `memcmp` does. Its parts may overlap.
///
/// # Safety
/// `len` is at most 16, and that many bytes are readable.
#[inline(always)]
unsafe fn load_key(bytes: *const c_void, len: usize) -> u128 {
    // SAFETY: the caller's promise.
    unsafe {
        if len >= 8 {
            u128::from(u64::from_be(load(bytes, 0))) << 64
                | u128::from(u64::from_be(load(bytes, len - 8)))
        } else if len >= 4 {
            u128::from(u32::from_be(load(bytes, 0))) << 32
                | u128::from(u32::from_be(load(bytes, len - 4)))
        } else if len >= 1 {
            u32::from_be_bytes([load(bytes, 0), load(bytes, len / 2), load(bytes, len - 1), 0])
                .into()
        } else {
            0
        }
    }
}

/// # Safety
/// A valid `T` is readable at `offset` from `bytes`.
#[inline(always)]
unsafe fn load<T: Copy>(bytes: *const c_void, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (*bytes.byte_add(offset).cast::<Unaligned<T>>()).0 }
}
