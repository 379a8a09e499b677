//! The tables and settings that came with the program.

use gokern_abi::bundle::Bundle;
use spin::Once;

static BUNDLE: Once<Bundle<'static>> = Once::new();

pub fn init(ramdisk: &'static [u8]) {
    BUNDLE.call_once(|| {
        Bundle::decode(ramdisk).expect("the image is damaged: its ramdisk is cut short")
    });
}

/// Empty until [`init`], so that the earliest crash can still be reported.
pub fn bundle() -> &'static Bundle<'static> {
    BUNDLE.get().unwrap_or(&Bundle::EMPTY)
}
