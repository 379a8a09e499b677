//! The font that goes into the bundle of a program with a screen.

use gokern_abi::font::characters;
use noto_sans_mono_bitmap::RasterHeight::{Size16, Size20, Size24, Size32};
use noto_sans_mono_bitmap::{FontWeight, get_raster};

/// Noto Sans Mono at four sizes, in the format of [`gokern_abi::font`].
pub fn encoded() -> Vec<u8> {
    let mut font = Vec::new();
    for size in [Size16, Size20, Size24, Size32] {
        let raster = |character| get_raster(character, FontWeight::Regular, size);
        let space = raster(' ').expect("the font has ASCII");
        font.extend([space.width() as u8, space.height() as u8]);
        // Only the no-break space and the soft hyphen are missing.
        font.extend(characters().flat_map(|character| raster(character).unwrap_or(space).pixels()));
    }
    font
}
