//! `alloc`'s collections, and hash tables whose seed differs on every boot.

pub use alloc::collections::*;
pub use hashbrown::{hash_map, hash_set};

use crate::cpu::Lazy;
use crate::machine::entropy;
use core::borrow::Borrow;
use core::fmt;
use core::hash::{BuildHasher, Hash};
use core::ops::{BitAnd, BitOr, BitXor, Deref, DerefMut, Index, Sub};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use foldhash::SharedSeed;
use foldhash::fast::{FoldHasher, SeedableRandomState};

/// A hasher with a secret seed, which is different for each table.
#[derive(Clone, Debug)]
pub struct RandomState(SeedableRandomState);

impl RandomState {
    /// A new seed.
    pub fn new() -> Self {
        static SECRET: Lazy<(SharedSeed, u64)> = Lazy::new();
        static TABLES: AtomicU64 = AtomicU64::new(0);
        let (shared, first) =
            SECRET.get_or(|| (SharedSeed::from_u64(entropy::word()), entropy::word()));
        let own = fastrand::Rng::with_seed(first ^ TABLES.fetch_add(1, Relaxed)).u64(..);
        Self(SeedableRandomState::with_seed(own, shared))
    }
}

impl Default for RandomState {
    fn default() -> Self {
        Self::new()
    }
}

impl BuildHasher for RandomState {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}

/// Wraps a `hashbrown` table, whose own `new` has no source of seeds without `std`.
macro_rules! seeded {
    ($(#[$doc:meta])* $table:ident<$key:ident $(, $value:ident)?>, $item:ty) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $table<$key $(, $value)?>(hashbrown::$table<$key $(, $value)?, RandomState>);

        impl<$key $(, $value)?> $table<$key $(, $value)?> {
            /// An empty table.
            pub fn new() -> Self {
                Self::with_capacity(0)
            }

            /// An empty table with room for `capacity` entries.
            pub fn with_capacity(capacity: usize) -> Self {
                Self(hashbrown::$table::with_capacity_and_hasher(capacity, RandomState::new()))
            }
        }

        impl<$key $(, $value)?> Default for $table<$key $(, $value)?> {
            fn default() -> Self {
                Self::new()
            }
        }

        impl<$key $(, $value)?> Deref for $table<$key $(, $value)?> {
            type Target = hashbrown::$table<$key $(, $value)?, RandomState>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl<$key $(, $value)?> DerefMut for $table<$key $(, $value)?> {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }

        impl<$key: fmt::Debug $(, $value: fmt::Debug)?> fmt::Debug for $table<$key $(, $value)?> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl<$key: Eq + Hash $(, $value: PartialEq)?> PartialEq for $table<$key $(, $value)?> {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<$key: Eq + Hash $(, $value: Eq)?> Eq for $table<$key $(, $value)?> {}

        impl<Item, $key $(, $value)?> Extend<Item> for $table<$key $(, $value)?>
        where
            hashbrown::$table<$key $(, $value)?, RandomState>: Extend<Item>,
        {
            fn extend<I: IntoIterator<Item = Item>>(&mut self, items: I) {
                self.0.extend(items);
            }
        }

        impl<$key: Eq + Hash $(, $value)?> FromIterator<$item> for $table<$key $(, $value)?> {
            fn from_iter<I: IntoIterator<Item = $item>>(items: I) -> Self {
                Self(items.into_iter().collect())
            }
        }

        impl<$key: Eq + Hash $(, $value)?, const N: usize> From<[$item; N]> for $table<$key $(, $value)?> {
            fn from(items: [$item; N]) -> Self {
                items.into_iter().collect()
            }
        }

        impl<$key $(, $value)?> IntoIterator for $table<$key $(, $value)?> {
            type Item = $item;
            type IntoIter = <<Self as Deref>::Target as IntoIterator>::IntoIter;

            fn into_iter(self) -> Self::IntoIter {
                self.0.into_iter()
            }
        }

        impl<'a, $key $(, $value)?> IntoIterator for &'a $table<$key $(, $value)?> {
            type Item = <Self::IntoIter as Iterator>::Item;
            type IntoIter = <&'a hashbrown::$table<$key $(, $value)?, RandomState> as IntoIterator>::IntoIter;

            fn into_iter(self) -> Self::IntoIter {
                self.0.iter()
            }
        }
    };
}

seeded! {
    /// A hash map with the methods of `std`'s.
    HashMap<K, V>, (K, V)
}

seeded! {
    /// A hash set with the methods of `std`'s.
    HashSet<T>, T
}

impl<K, V> HashMap<K, V> {
    /// The keys, in no order.
    pub fn into_keys(self) -> hash_map::IntoKeys<K, V> {
        self.0.into_keys()
    }

    /// The values, in no order.
    pub fn into_values(self) -> hash_map::IntoValues<K, V> {
        self.0.into_values()
    }
}

impl<'a, K, V> IntoIterator for &'a mut HashMap<K, V> {
    type Item = (&'a K, &'a mut V);
    type IntoIter = hash_map::IterMut<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter_mut()
    }
}

impl<K: Eq + Hash + Borrow<Q>, Q: Eq + Hash + ?Sized, V> Index<&Q> for HashMap<K, V> {
    type Output = V;

    #[track_caller]
    fn index(&self, key: &Q) -> &V {
        self.get(key).expect("no entry found for key")
    }
}

macro_rules! set_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Eq + Hash + Clone> $operator for &HashSet<T> {
            type Output = HashSet<T>;

            fn $method(self, other: Self) -> HashSet<T> {
                HashSet($operator::$method(&self.0, &other.0))
            }
        }
    )*};
}

set_operators!(BitAnd bitand, BitOr bitor, BitXor bitxor, Sub sub);
