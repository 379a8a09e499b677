//! Reading one ring, and putting together the records that span several slots.

use super::boot::{Boot, Entry, Sample, What};
use anyhow::{Context, Result, ensure};
use gokern_abi::recording::{Event, Purpose};
use gokern_abi::ring::{Reader, Slot};

/// More than the kernel ever asks for, and than x86-64 can address.
const MAX_CAPACITY: usize = 1 << 20;
const MAX_ADDRESS: usize = 1 << 52;

pub struct Feed {
    purpose: Purpose,
    p: usize,
    address: usize,
    reader: Reader,
    buffer: Vec<Slot>,
    /// That of the last entry, where a gap would begin.
    last_time: u64,
    /// The entry that counts what is being lost now.
    gap: Option<usize>,
    text: Option<Text>,
    /// `None` from a loss to the end of the sample that it cut.
    calls: Option<Vec<usize>>,
}

/// A text of which some has been read.
struct Text {
    key: u64,
    len: usize,
    bytes: Vec<u8>,
}

impl Feed {
    /// For the ring that the kernel announced at `time`. Those of a trace come in order of P.
    pub fn new(
        boot: &mut Boot,
        time: u64,
        purpose: Purpose,
        address: usize,
        capacity: usize,
    ) -> Result<Self> {
        let fits = (1..=MAX_CAPACITY).contains(&capacity) && address < MAX_ADDRESS;
        ensure!(fits, "the kernel's notice of a ring is garbled");
        let p = boot.processors;
        boot.processors += usize::from(purpose == Purpose::Trace);
        Ok(Self {
            purpose,
            p,
            address,
            reader: Reader::new(capacity),
            buffer: vec![Slot::default(); capacity],
            last_time: time,
            gap: None,
            text: None,
            calls: Some(Vec::new()),
        })
    }

    /// Moves what the ring holds into `boot`. `read` copies from a physical address.
    pub fn poll(
        &mut self,
        boot: &mut Boot,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut buffer, address) = (std::mem::take(&mut self.buffer), self.address);
        // Up to the end of the ring, and then from its start.
        for _ in 0..2 {
            let (lost, slots) = self.reader.read(&mut buffer, |first, copy| {
                read(address + first * size_of::<Slot>(), bytemuck::cast_slice_mut(copy))
            })?;
            if lost != 0 {
                (self.text, self.calls) = (None, None);
                self.lose(boot, lost);
            }
            for &slot in slots {
                let (time, event) = Event::decode(slot).context("a ring has been overwritten")?;
                self.take(boot, time, event);
            }
        }
        self.buffer = buffer;
        Ok(())
    }

    fn lose(&mut self, boot: &mut Boot, count: u64) {
        // A guest that has gone wrong can claim any number.
        let lost = &mut boot.lost[self.purpose as usize];
        *lost = lost.saturating_add(count);
        if self.purpose == Purpose::Trace {
            let gap = *self.gap.get_or_insert_with(|| {
                boot.entries.push(Entry { time: self.last_time, p: self.p, what: What::Lost(0) });
                boot.entries.len() - 1
            });
            if let What::Lost(total) = &mut boot.entries[gap].what {
                *total = total.saturating_add(count);
            }
        }
    }

    fn take(&mut self, boot: &mut Boot, time: u64, event: Event) {
        boot.saw_time(time);
        match event {
            _ if self.purpose == Purpose::Trace && boot.is_full() => self.lose(boot, 1),
            Event::Text { key, len } => self.text = Some(Text { key, len, bytes: Vec::new() }),
            Event::Bytes { first, second, third } => {
                if let Some(text) = &mut self.text {
                    text.bytes.extend([first, second, third].map(u64::to_le_bytes).as_flattened());
                }
            }
            Event::Calls { first, second, third } => {
                if let Some(calls) = &mut self.calls {
                    calls.extend([first, second, third].into_iter().filter(|&call| call != 0));
                }
            }
            Event::Sample { goroutine, site, periods } => {
                if let Some(addresses) = self.calls.replace(Vec::new()) {
                    let sample = Sample { goroutine, site, addresses };
                    let total = boot.samples.entry(sample).or_default();
                    *total = total.saturating_add(periods);
                }
            }
            event if self.purpose == Purpose::Trace => {
                boot.entries.push(Entry { time, p: self.p, what: What::Event(event) });
                (self.gap, self.last_time) = (None, time);
            }
            _ => {}
        }
        if let Some(Text { key, len, bytes }) = self.text.take_if(|it| it.bytes.len() >= it.len) {
            boot.texts.insert(key, String::from_utf8_lossy(&bytes[..len]).into());
        }
    }
}
