//! A value that is made on first use, without anyone waiting for a preempted maker.

use super::PreemptOff;
use spin::Once;

pub struct Lazy<T>(Once<T>);

impl<T> Lazy<T> {
    pub const fn new() -> Self {
        Self(Once::new())
    }

    /// The value, if it has been made.
    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    /// Racing callers may each call `make`. All get the same value.
    #[inline]
    pub fn get_or(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| {
            let mut made = Some(make());
            let _off = PreemptOff::enter();
            self.0.call_once(|| made.take().expect("it is taken once"))
        })
    }
}
