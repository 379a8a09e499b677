//! Restarting the machine, by each known way in turn.

use super::clock::{self, MILLISECOND};
use crate::arch::descriptors;
use x86_64::instructions::port::Port;

/// A port, and the byte which resets the machine when written to it.
pub type Switch = (u16, u8);

const KEYBOARD_CONTROLLER: Switch = (0x64, 0xfe);
/// The chipset resets when the third bit rises.
const CHIPSET: [Switch; 2] = [(0xcf9, 0x02), (0xcf9, 0x06)];

/// Tries the `firmware`'s own switch first.
pub fn reboot(firmware: Option<Switch>) -> ! {
    for (port, byte) in firmware.into_iter().chain([KEYBOARD_CONTROLLER]).chain(CHIPSET) {
        // SAFETY: the program has ended, and a port that nothing answers ignores this.
        unsafe { Port::new(port).write(byte) };
        clock::spin_for(50 * MILLISECOND);
    }
    descriptors::triple_fault()
}
