//! `getrandom`. The `gokern` command selects the custom back end for 0.3 and later.

use crate::machine::entropy;

/// getrandom 0.3 and 0.4 both import this symbol, and their `Error` types have the same layout.
///
/// # Safety
/// `bytes` is valid for `len` writes.
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(
    bytes: *mut u8,
    len: usize,
) -> Result<(), getrandom::Error> {
    // SAFETY: the caller's promise; zeroing makes the bytes fit for a slice.
    entropy::fill(unsafe {
        bytes.write_bytes(0, len);
        core::slice::from_raw_parts_mut(bytes, len)
    });
    Ok(())
}

fn fill_for_02(bytes: &mut [u8]) -> Result<(), getrandom_02::Error> {
    entropy::fill(bytes);
    Ok(())
}

getrandom_02::register_custom_getrandom!(fill_for_02);
