//! Measuring the TSC against a counter of known speed, and the APIC timer against
//! the TSC.
//!
//! An SMI or a busy host can stall any one reading. So each is bracketed by the
//! TSC and the tightest kept, and a rate counts only when two runs agree on it.

use super::firmware::Firmware;
use crate::arch::{apic, features, timestamp};
use crate::memory::permanent;
use alloc::vec;
use alloc::vec::Vec;
use x86_64::instructions::port::Port;

const PM_TIMER_HZ: u64 = 3_579_545;
const PIT_HZ: u64 = 1_193_182;
const FEMTOSECONDS: u64 = 1_000_000_000_000_000;

/// A run lasts a second divided by this.
const RUNS_PER_SECOND: u64 = 200;
const MOST_RUNS: usize = 20;
/// Two runs agree if they are within one part in this many.
const AGREEMENT: u64 = 500;
/// Two references confirm each other if they are within one part in this many.
const CONFIRMATION: u64 = 100;
/// A counter that has not finished a run in this many TSC ticks is dead.
const PATIENCE: u64 = 1 << 29;
/// So is one that has not moved in this many.
const PATIENCE_FOR_ONE_TICK: u64 = 1 << 24;

/// The TSC's frequency, and the references that gave it: the first that another
/// confirms and that other, or failing that the first that counts.
pub fn tsc_hz(firmware: &Firmware) -> (u64, Vec<&'static str>) {
    let references: [(&str, &dyn Fn() -> Option<u64>); _] = [
        // First, as it starts when told to: under `--icount`, every boot then measures alike.
        ("HPET", &|| against_hpet(firmware.hpet_address?)),
        ("ACPI PM timer", &|| against_pm_timer(firmware.pm_timer_port?)),
        ("PIT", &against_pit),
        ("CPUID", &|| raw_cpuid::CpuId::new().get_tsc_info()?.tsc_frequency()),
    ];
    let mut rates: Vec<(u64, &str)> = Vec::new();
    for (hz, name) in references.iter().filter_map(|(name, measure)| Some((measure()?, *name))) {
        // A second opinion from the same host clock would only cost time.
        if features::is_virtual() {
            return (hz, vec![name]);
        }
        if let Some(&(confirmed, first)) =
            rates.iter().find(|rate| rate.0.abs_diff(hz) <= hz / CONFIRMATION)
        {
            return (confirmed, vec![first, name]);
        }
        rates.push((hz, name));
    }
    let &(hz, name) = rates.first().expect(
        "cannot measure time: no PM timer, HPET or PIT counts, and CPUID gives no frequency",
    );
    (hz, vec![name])
}

/// The APIC timer's frequency.
pub fn apic_timer_hz(tsc_hz: u64) -> u64 {
    apic::set_timer(u32::MAX);
    let counter = Counter { read: || (!apic::timer_remaining()).into(), bits: 32 };
    let hz = agreed(|| {
        let (ticks, cycles) = counter.run(|_, cycles| cycles >= tsc_hz / RUNS_PER_SECOND)?;
        Some(scale(tsc_hz, ticks, cycles))
    });
    apic::set_timer(0);
    hz.expect("cannot measure time: the APIC timer does not count steadily")
}

fn against_pm_timer(port: u16) -> Option<u64> {
    // SAFETY: the FADT names this port, and reading it has no effect.
    let read = || unsafe { Port::<u32>::new(port).read() }.into();
    Counter { read, bits: 24 }.tsc_hz(PM_TIMER_HZ)
}

fn against_hpet(address: usize) -> Option<u64> {
    const PERIOD: usize = 0x04;
    const CONFIGURATION: usize = 0x10;
    const COUNTER: usize = 0xf0;
    // SAFETY: the HPET table names these registers. Bit 0 only starts the counter.
    unsafe {
        let registers = permanent::device(address, 0x400);
        let register = |offset| registers.add(offset).cast::<u32>();
        let hz = FEMTOSECONDS.checked_div(register(PERIOD).read_volatile().into())?;
        register(CONFIGURATION).write_volatile(register(CONFIGURATION).read_volatile() | 1);
        Counter { read: || register(COUNTER).read_volatile().into(), bits: 32 }.tsc_hz(hz)
    }
}

fn against_pit() -> Option<u64> {
    const COUNT_DOWN_REPEATEDLY: u8 = 0x34;
    const LATCH: u8 = 0x00;
    let (command, channel) = (|| Port::<u8>::new(0x43), || Port::<u8>::new(0x40));
    // SAFETY: the PIT's standard ports; its interrupt is masked at the PIC.
    unsafe {
        command().write(COUNT_DOWN_REPEATEDLY);
        channel().write(0);
        channel().write(0);
        let read = || {
            command().write(LATCH);
            (!u16::from_le_bytes([channel().read(), channel().read()])).into()
        };
        Counter { read, bits: 16 }.tsc_hz(PIT_HZ)
    }
}

/// Counts upward, and wraps.
struct Counter<F> {
    read: F,
    bits: u32,
}

impl<F: Fn() -> u64> Counter<F> {
    fn tsc_hz(&self, own_hz: u64) -> Option<u64> {
        agreed(|| {
            let (ticks, cycles) = self.run(|ticks, _| ticks >= own_hz / RUNS_PER_SECOND)?;
            Some(scale(own_hz, cycles, ticks))
        })
    }

    /// Waits until `is_done(ticks, cycles)`, and returns both.
    fn run(&self, is_done: impl Fn(u64, u64) -> bool) -> Option<(u64, u64)> {
        let (first_tick, first_cycle) = self.sample();
        loop {
            let (tick, cycle) = self.sample();
            let (ticks, cycles) =
                (tick.wrapping_sub(first_tick) % (1 << self.bits), cycle - first_cycle);
            if ticks != 0 && is_done(ticks, cycles) {
                return Some((ticks, cycles));
            }
            if cycles > if ticks == 0 { PATIENCE_FOR_ONE_TICK } else { PATIENCE } {
                return None;
            }
        }
    }

    /// The counter and the TSC at one instant.
    fn sample(&self) -> (u64, u64) {
        let readings = [(); 5].map(|()| {
            let (before, tick, after) = (timestamp(), (self.read)(), timestamp());
            (after - before, tick, before.midpoint(after))
        });
        let (_, tick, cycle) = readings.into_iter().fold(readings[0], Ord::min);
        (tick, cycle)
    }
}

fn agreed(mut measure: impl FnMut() -> Option<u64>) -> Option<u64> {
    let mut previous = measure()?;
    for _ in 1..MOST_RUNS {
        let rate = measure()?;
        if rate.abs_diff(previous) <= rate / AGREEMENT {
            return Some(rate.midpoint(previous));
        }
        previous = rate;
    }
    None
}

fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator)) as u64
}
