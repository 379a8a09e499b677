//! The legacy interrupt controllers, which gokern only silences.

use super::traps::FIRST_INTERRUPT;
use core::ops::Range;
use pic8259::ChainedPics;

/// Even masked, the PICs raise stray interrupts on two of these.
pub const VECTORS: Range<u8> = FIRST_INTERRUPT..FIRST_INTERRUPT + 16;

/// Moves the PICs' vectors off the exceptions, and masks every line.
pub fn silence() {
    // SAFETY: the IDT covers `VECTORS`, and nothing else drives the PICs.
    unsafe {
        let mut pics = ChainedPics::new_contiguous(VECTORS.start);
        pics.initialize();
        pics.disable();
    }
}
