//! Which color is black, and whether marking is on. Both change only while the world is
//! stopped, so they are constant for as long as preemption is off.

use crate::cpu::PreemptOff;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use gokern_structures::collector::Color;

/// The color of marked objects, and of new ones.
static BLACK: AtomicU8 = AtomicU8::new(Color::INITIAL.0);

/// The color of objects that have yet to be marked, or [`Color::NONE`] while marking is off.
pub static WHITE: AtomicU8 = AtomicU8::new(Color::NONE.0);

#[inline]
pub fn is_marking() -> bool {
    WHITE.load(Relaxed) != Color::NONE.0
}

#[inline]
pub fn get_black(_: &PreemptOff) -> Color {
    Color(BLACK.load(Relaxed))
}

#[inline]
pub fn get_white(_: &PreemptOff) -> Color {
    Color(WHITE.load(Relaxed))
}

/// Turns every object white, and the write barrier on.
///
/// # Safety
/// The world is stopped, every span is swept, and every allocation cache is flushed.
pub unsafe fn begin_marking(off: &PreemptOff) {
    let old_black = get_black(off);
    BLACK.store(old_black.opposite().0, Relaxed);
    WHITE.store(old_black.0, Relaxed);
}

/// Turns the write barrier off.
///
/// # Safety
/// The world is stopped, and no marking work is left.
pub unsafe fn end_marking() {
    WHITE.store(Color::NONE.0, Relaxed);
}
