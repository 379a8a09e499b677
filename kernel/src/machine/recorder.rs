//! A ring of events for each core, which the host or the live view reads.

use super::{clock, console, text};
use crate::arch::core_local;
use crate::{cpu, memory};
use alloc::boxed::Box;
use core::fmt::Display;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use gokern_abi::recording::{Event, MAX_TEXT, Notice, Purpose};
use gokern_abi::ring::{Ring, Slot};
use x86_64::instructions::interrupts::without_interrupts;

/// The rings together take at most this share of memory.
const MEMORY_SHARE: usize = 32;

pub struct Recorders(Box<[Recorder]>);

pub struct Recorder {
    pub ring: Ring,
    /// Stands for the keys that were defined in this half of the ring.
    defined: [AtomicU64; 127],
}

impl Recorders {
    /// Each holds up to `wanted` events.
    pub fn new(wanted: usize) -> Self {
        let affordable = memory::bytes_total() / MEMORY_SHARE / cpu::online() / size_of::<Slot>();
        let new = |_| Recorder {
            ring: Ring::new(wanted.min(affordable)),
            defined: [const { AtomicU64::new(0) }; _],
        };
        Self((0..cpu::online()).map(new).collect())
    }

    pub fn rings(&self) -> impl Iterator<Item = &Ring> {
        self.0.iter().map(|recorder| &recorder.ring)
    }

    /// Tells the host where to read. The host reads physical memory, so the rings must
    /// have been allocated at boot, when their frames are adjacent.
    pub fn announce(&self, purpose: Purpose) {
        for ring in self.rings() {
            let address = memory::heap::get_physical_address(ring.address())
                .expect("a ring allocated at boot is in the physical map");
            let capacity = ring.capacity();
            console::notify_host(Notice::Ring { purpose, address, capacity });
        }
    }

    /// Calls `write` on this core's. Masking keeps out handlers and migration.
    pub fn with(&self, write: impl FnOnce(&Recorder)) {
        without_interrupts(|| write(&self.0[core_local::id()]));
    }
}

impl Recorder {
    pub fn record(&self, event: Event) {
        self.ring.push(event.encode(clock::now()));
    }

    /// Records the text for `key`, which is not zero, unless that was done lately. So
    /// a reader that loses a text soon sees it again.
    pub fn define(&self, key: u64, text: impl Display) -> u64 {
        let half = self.ring.written() * 2 / self.ring.capacity() as u64;
        let (entry, mark) = (&self.defined[key as usize % self.defined.len()], key ^ half << 40);
        if entry.swap(mark, Relaxed) != mark {
            let text = text::clipped::<MAX_TEXT>(text);
            self.record(Event::Text { key, len: text.len() });
            for piece in text.as_bytes().chunks(size_of::<[u64; 3]>()) {
                let mut words = [0; 3];
                bytemuck::bytes_of_mut(&mut words)[..piece.len()].copy_from_slice(piece);
                let [first, second, third] = words;
                self.record(Event::Bytes { first, second, third });
            }
        }
        key
    }
}
