//! Time in nanoseconds since boot, and each core's one-shot timer.
//!
//! Time is the TSC, scaled. Where the cores' TSCs are out of step, or might drift,
//! each core subtracts its own skew and no reading may be less than the latest.

use super::calibration;
use super::firmware::Firmware;
use crate::arch::{apic, features, timestamp};
use crate::cpu::PreemptOff;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use core::time::Duration;
use gokern_abi::MAX_CORES;

pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1000;
pub const MILLISECOND: Nanos = 1000 * MICROSECOND;
pub const SECOND: Nanos = 1000 * MILLISECOND;

/// Later than every deadline.
pub const NEVER: Nanos = Nanos::MAX;

/// The TSC at kernel entry.
static ORIGIN: AtomicU64 = AtomicU64::new(0);
/// Both rates have 32 bits of fraction.
static NANOS_PER_CYCLE: AtomicU64 = AtomicU64::new(0);
static TIMER_TICKS_PER_NANO: AtomicU64 = AtomicU64::new(0);

static NEEDS_CORRECTION: AtomicBool = AtomicBool::new(false);
/// The cycles by which each core's TSC is ahead of the first core's.
static SKEWS: [AtomicI64; MAX_CORES] = [const { AtomicI64::new(0) }; _];
/// The largest corrected TSC that any core has read.
static LATEST: AtomicU64 = AtomicU64::new(0);

/// What [`calibrate`] measured.
pub struct Calibration {
    pub tsc_hz: u64,
    /// The names of the counters that the TSC was measured against.
    pub references: Vec<&'static str>,
    pub timer_hz: u64,
}

/// Measures the TSC and the APIC timer. Time counts from the TSC value `origin`.
pub fn calibrate(firmware: &Firmware, origin: u64) -> Calibration {
    let (tsc_hz, references) = calibration::tsc_hz(firmware);
    let timer_hz = calibration::apic_timer_hz(tsc_hz);
    ORIGIN.store(origin, Relaxed);
    NANOS_PER_CYCLE.store((SECOND << 32) / tsc_hz, Relaxed);
    TIMER_TICKS_PER_NANO.store((timer_hz << 32) / SECOND, Relaxed);
    Calibration { tsc_hz, references, timer_hz }
}

/// Records the skew of a core that has started, and has not yet read the clock.
pub(super) fn add_core(core: usize, skew: i64) {
    SKEWS[core].store(skew, Relaxed);
    if skew != 0 || !(features::has_invariant_tsc() || features::is_virtual()) {
        NEEDS_CORRECTION.store(true, Relaxed);
    }
}

/// The largest skew, or `None` if the TSCs are used as they are.
pub fn largest_correction() -> Option<Nanos> {
    let cycles = SKEWS.iter().map(|skew| skew.load(Relaxed).unsigned_abs()).max()?;
    NEEDS_CORRECTION.load(Relaxed).then(|| scale(cycles, &NANOS_PER_CYCLE) as Nanos)
}

#[inline]
fn scale(value: u64, rate: &AtomicU64) -> u128 {
    (u128::from(value) * u128::from(rate.load(Relaxed))) >> 32
}

/// Never less than an earlier reading, from any core.
#[inline]
pub fn now() -> Nanos {
    let cycles = if NEEDS_CORRECTION.load(Relaxed) { corrected_timestamp() } else { timestamp() };
    scale(cycles.saturating_sub(ORIGIN.load(Relaxed)), &NANOS_PER_CYCLE) as Nanos
}

#[cold]
fn corrected_timestamp() -> u64 {
    let off = PreemptOff::enter();
    let cycles = timestamp().wrapping_sub_signed(SKEWS[off.core()].load(Relaxed));
    LATEST.fetch_max(cycles, Relaxed).max(cycles)
}

/// The deadline `duration` after `start`, stopping short of [`NEVER`].
#[inline]
pub fn after(start: Nanos, duration: Duration) -> Nanos {
    (u128::from(start) + duration.as_nanos()).min((NEVER - 1).into()) as Nanos
}

/// Sets this core's timer to fire `delay` from now. Past a minute or so it fires
/// early, which callers treat as harmless.
pub fn set_timer(delay: Nanos) {
    apic::set_timer((scale(delay, &TIMER_TICKS_PER_NANO) + 1).try_into().unwrap_or(u32::MAX));
}

/// Spins until `condition` holds, for at most `limit`. Returns whether it held.
pub fn spin_until(limit: Nanos, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = now() + limit;
    while now() < deadline {
        if condition() {
            return true;
        }
        core::hint::spin_loop();
    }
    condition()
}

pub fn spin_for(duration: Nanos) {
    spin_until(duration, || false);
}
