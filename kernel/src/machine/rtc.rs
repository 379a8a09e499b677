//! The battery-backed clock, which is taken to hold UTC.

use super::clock::{self, MILLISECOND};
use crate::cpu::SpinLock;
use x86_64::instructions::port::Port;

/// Seconds, minutes, hours, day, month and year.
const TIME: [u8; 6] = [0, 2, 4, 7, 8, 9];
const STATUS_A: u8 = 0x0a;
const UPDATING: u8 = 1 << 7;
const STATUS_B: u8 = 0x0b;
const HAS_24_HOURS: u8 = 1 << 1;
const IS_BINARY: u8 = 1 << 2;
const AFTERNOON: u8 = 1 << 7;

/// The index and data ports.
static PORTS: SpinLock<(Port<u8>, Port<u8>)> = SpinLock::new((Port::new(0x70), Port::new(0x71)));

pub fn read_register(index: u8) -> u8 {
    let (selector, data) = &mut *PORTS.lock();
    // SAFETY: only this module uses the ports, and reading changes no setting.
    unsafe {
        selector.write(index);
        data.read()
    }
}

/// Whole seconds since 1970, unless the clock is missing or holds no date.
pub fn unix_seconds() -> Option<u64> {
    // An update takes 2 ms at most. Two equal readings have none between them.
    let reading = || (read_register(STATUS_A) & UPDATING == 0).then(|| TIME.map(read_register));
    let mut steady = None;
    clock::spin_until(10 * MILLISECOND, || {
        steady = reading().filter(|&first| reading() == Some(first));
        steady.is_some()
    });
    let ([second, minute, hour, day, month, year], format) = (steady?, read_register(STATUS_B));
    let number =
        |byte: u8| if format & IS_BINARY != 0 { byte } else { (byte >> 4) * 10 + (byte & 0xf) };
    let hour = match format & HAS_24_HOURS {
        0 => number(hour & !AFTERNOON) % 12 + if hour & AFTERNOON != 0 { 12 } else { 0 },
        _ => number(hour),
    };
    let date = chrono::NaiveDate::from_ymd_opt(
        2000 + i32::from(number(year)),
        number(month).into(),
        number(day).into(),
    )?;
    let time = date.and_hms_opt(hour.into(), number(minute).into(), number(second).into())?;
    time.and_utc().timestamp().try_into().ok()
}
