//! The stack check that the link step writes into every function.
//!
//! ```text
//!         call morestack        ; returns into the check, as in Go
//! entry:  cmp  rsp, gs:[0]      ; this core's stack guard
//!         jbe  entry - 5
//! ```

/// Bytes that rustc leaves before each entry. Only [`CALL_LEN`] are used; the
/// rest keep entries aligned.
pub const PREFIX_LEN: usize = 16;

/// The length of `call morestack`, which ends at the entry.
pub const CALL_LEN: usize = 5;

/// The offset of the stack guard from the GS base.
pub const GUARD_OFFSET: usize = 0;

/// The `cmp` and `jbe` at the entry.
pub const CHECK: [u8; 11] = {
    let [a, b, c, d] = (GUARD_OFFSET as u32).to_le_bytes();
    let back_to_call = -(11 + CALL_LEN as i8);
    [0x65, 0x48, 0x3b, 0x24, 0x25, a, b, c, d, 0x76, back_to_call as u8]
};

/// Where the `jbe` is in [`CHECK`].
pub const BRANCH_OFFSET: usize = 9;

/// The `nop` that rustc leaves at the entry, and that a small leaf keeps.
pub const NO_CHECK: [u8; 11] = [0x66, 0x2e, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 2, 0, 0];

/// The symbol that a failed check calls.
pub const MORESTACK: &str = "gokern_morestack";

/// Encodes the call that ends at `entry`.
pub fn call_morestack(entry: u64, morestack: u64) -> [u8; CALL_LEN] {
    let [a, b, c, d] = (morestack.wrapping_sub(entry) as u32).to_le_bytes();
    [0xe8, a, b, c, d]
}
