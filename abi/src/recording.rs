//! What the kernel writes in its [rings](crate::ring), for traces and profiles.
//!
//! A text is written once in a while, and otherwise stands as its key. The key of a
//! goroutine's name is the goroutine's id.

use crate::ring::Slot;

/// The mean time between a profile's samples on one P, in nanoseconds.
pub const SAMPLE_PERIOD: u64 = 1_000_000;

/// Texts are cut to this many bytes.
pub const MAX_TEXT: usize = 256;

/// A field that fits a word.
trait Word: Sized {
    fn encode(self) -> u64;
    fn decode(word: u64) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Word for $type {
            fn encode(self) -> u64 {
                self as u64
            }

            fn decode(word: u64) -> Option<Self> {
                word.try_into().ok()
            }
        }
    )*};
}

numbers!(u64, usize);

/// Defines an enum with a description for each variant.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = $text] $variant,)*
        }

        impl $name {
            /// What to tell a person.
            pub fn text(self) -> &'static str {
                [$($text),*][self as usize]
            }
        }

        impl Word for $name {
            fn encode(self) -> u64 {
                self as u64
            }

            fn decode(word: u64) -> Option<Self> {
                [$(Self::$variant),*].get(word as usize).copied()
            }
        }
    };
}

/// Defines an enum whose variants each fit a [`Slot`], with a time.
macro_rules! records {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$about:meta])* $variant:ident { $($field:ident: $type:ty),* },)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "each variant's comment covers its fields")]
        pub enum $name {
            $($(#[$about])* $variant { $($field: $type),* },)*
        }

        const _: () = {
            enum Tag { $($variant,)* }

            impl $name {
                /// The slot that holds this and `time`, of which the low 56 bits are kept.
                pub fn encode(self, time: u64) -> Slot {
                    let mut slot = Slot::default();
                    match self {$(
                        Self::$variant { $($field),* } => {
                            let words = [time << 8 | Tag::$variant as u64, $($field.encode()),*];
                            slot[..words.len()].copy_from_slice(&words);
                        }
                    )*}
                    slot
                }

                /// The inverse of [`Self::encode`].
                pub fn decode([head, fields @ ..]: Slot) -> Option<(u64, Self)> {
                    let mut fields = fields.into_iter();
                    $(if head as u8 == Tag::$variant as u8 {
                        let record = Self::$variant { $($field: Word::decode(fields.next()?)?),* };
                        return Some((head >> 8, record));
                    })*
                    None
                }
            }
        };
    };
}

choices! {
    /// How a goroutine was made to stop.
    Path {
        Prologue = "prologue check",
        Signal = "async_preempt",
        Deferred = "leaving no_preempt or a runtime lock",
    }
}

choices! {
    /// Why an IPI did not stop a goroutine.
    Refusal {
        NoPreempt = "inside no_preempt",
        RuntimeLock = "inside the runtime",
        UnsafePoint = "not a safe point",
        Stack = "no room on the stack",
    }
}

choices! {
    /// What a ring is for.
    Purpose {
        Trace = "trace",
        Profile = "profile",
    }
}

records! {
    /// Something that happened on the core whose ring holds it.
    Event {
        /// A goroutine starts to run. `site` is the key of where it was created.
        Run { goroutine: u64, site: u64 },
        /// It leaves the P, for the reason with this key.
        Leave { reason: u64 },
        /// A goroutine is made runnable, or is new.
        Wake { goroutine: u64 },
        /// An alarm rings, having been due then. The next event may be its `Wake`.
        Alarm { due: u64 },
        /// Work is taken from another P.
        Steal { victim: usize, count: usize },
        /// Sysmon looks at this P.
        Visit {},
        /// The guard of P `target` is poisoned.
        Poison { target: usize },
        /// The preemption IPI is sent to P `target`.
        Signal { target: usize },
        /// It arrives at `pc` while a request is pending.
        Signalled { pc: usize },
        /// It is refused.
        Refuse { why: Refusal, pc: usize },
        /// The goroutine stops at `pc` on request.
        Stop { path: Path, pc: usize },
        /// The goroutine asks every other P to stop.
        StopWorld {},
        /// They all have.
        WorldStopped {},
        /// It lets them go on.
        StartWorld {},
        /// This P stops for another's sake.
        Pause {},
        /// It goes on.
        Resume {},
        /// Addresses of the next `Sample`'s calls, innermost first, padded with zero.
        Calls { first: usize, second: usize, third: usize },
        /// The goroutine, or with id 0 the scheduler, was found running after so many periods.
        Sample { goroutine: u64, site: u64, periods: u64 },
        /// A text's key and length. Its `Bytes` follow.
        Text { key: u64, len: usize },
        /// The next 24 bytes of a text, little-endian.
        Bytes { first: u64, second: u64, third: u64 },
    }
}

records! {
    /// What the kernel tells the host on [`Stream::Notices`](crate::serial::Stream::Notices).
    Notice {
        /// The ring of the next core for this purpose is at a physical address.
        Ring { purpose: Purpose, address: usize, capacity: usize },
        /// `main` will start once a byte arrives on the serial port.
        AwaitsDebugger {},
        /// The host's NMI has been taken: a dump and the verdict follow.
        Quitting {},
    }
}
