//! What `Mutex` and `RwLock` have in common.

/// What every lock has, given its `raw` and `data` fields.
macro_rules! owns_data {
    ($lock:ident, $raw:ident, $try_read:ident) => {
        impl<T> $lock<T> {
            /// A lock that is free.
            pub const fn new(data: T) -> Self {
                Self { raw: $raw::new(), data: UnsafeCell::new(data) }
            }

            /// Gives the data back.
            pub fn into_inner(self) -> T {
                self.data.into_inner()
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// The data, which needs no locking while nothing else can reach it.
            pub fn get_mut(&mut self) -> &mut T {
                self.data.get_mut()
            }
        }

        impl<T: Default> Default for $lock<T> {
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            fn from(data: T) -> Self {
                Self::new(data)
            }
        }

        impl<T: ?Sized + core::fmt::Debug> core::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self.$try_read() {
                    Some(data) => f.debug_tuple(stringify!($lock)).field(&data).finish(),
                    None => f.write_str(concat!(stringify!($lock), "(<locked>)")),
                }
            }
        }
    };
}

/// Makes a guard stand for the data of its `lock` field, with `mut` if it is exclusive.
macro_rules! guards_data {
    (mut $guard:ident) => {
        guards_data!($guard);

        impl<T: ?Sized> core::ops::DerefMut for $guard<'_, T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                // SAFETY: this is the only guard.
                unsafe { &mut *self.lock.data.get() }
            }
        }
    };
    ($guard:ident) => {
        impl<T: ?Sized> core::ops::Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                // SAFETY: no other guard that can write exists.
                unsafe { &*self.lock.data.get() }
            }
        }

        guards_data!($guard: Debug);
        guards_data!($guard: Display);
    };
    ($guard:ident: $format:ident) => {
        impl<T: ?Sized + core::fmt::$format> core::fmt::$format for $guard<'_, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
}

pub(crate) use {guards_data, owns_data};
