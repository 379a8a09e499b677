//! The last seconds of the scheduler's events, as columns of equal duration.

use crate::machine::clock::{MICROSECOND, MILLISECOND, Nanos};
use crate::machine::recorder::Recorders;
use crate::sched::{load, processor};
use alloc::vec;
use alloc::vec::Vec;
use gokern_abi::recording::{Event, Path};
use gokern_abi::ring::{Reader, Ring, Slot};

pub const COLUMN: Nanos = 2 * MILLISECOND;

/// How many of a P's events are read in one step.
const BATCH: usize = 64;
/// How many wake-ups can be on their way at once and still be timed.
const WAKES: usize = 509;

/// A chart's levels have this many parts.
pub const PARTS: u8 = 8;

/// What a P did during one column.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// What it ran at the end: the low bits of the id, or zero for nothing.
    pub goroutine: u32,
    pub preempted_by: Option<Path>,
    pub paused: bool,
}

/// The heights of the charts during one column, in [`PARTS`].
#[derive(Clone, Copy, Default)]
pub struct Bars {
    /// Of the goroutines in queues: 1 fills a level, and each further level is four times as many.
    pub queued: u8,
    /// Of the worst wake-up: from 10 µs, each level is ten times as long.
    pub latency: u8,
    /// Of how late the earliest alarm that has not rung is, likewise.
    pub overdue: u8,
}

pub struct History {
    pub lanes: Vec<Lane>,
    pub bars: Columns<Bars>,
    /// The latest half of each wake-up. The Ps are read in turn, so either can come first.
    wakes: Vec<Half>,
    /// The worst wake-up since the reader last reset it.
    pub worst_latency: Nanos,
    pub lost: u64,
}

pub struct Lane {
    ring: &'static Ring,
    reader: Reader,
    pub cells: Columns<Cell>,
    /// What is so until the next event.
    state: Cell,
    /// When the alarm was due, if the last event was one.
    alarm: Option<Nanos>,
}

#[derive(Clone, Copy)]
enum Half {
    None,
    Woken { goroutine: u64, at: Nanos, due: Nanos },
    Ran { goroutine: u64, at: Nanos },
}

/// The latest columns, numbered from boot.
pub struct Columns<T> {
    /// As many as a power of two.
    values: Vec<T>,
    latest: u64,
}

impl<T: Copy + Default> Columns<T> {
    fn new(count: usize, now: Nanos) -> Self {
        Self { values: vec![T::default(); count.next_power_of_two()], latest: now / COLUMN }
    }

    #[inline]
    pub fn get(&self, column: u64) -> T {
        let is_kept = self.latest.wrapping_sub(column) < self.values.len() as u64;
        if is_kept { self.values[column as usize & (self.values.len() - 1)] } else { T::default() }
    }

    /// The column of `time`, or the oldest that is kept. Those that are new up to there
    /// are set to `filler`.
    fn at(&mut self, time: Nanos, filler: T) -> &mut T {
        let mask = self.values.len() - 1;
        let column = (time / COLUMN).max(self.latest.saturating_sub(mask as u64));
        for new in (self.latest + 1..=column).rev().take(self.values.len()) {
            self.values[new as usize & mask] = filler;
        }
        self.latest = self.latest.max(column);
        &mut self.values[column as usize & mask]
    }
}

impl History {
    /// Keeps at least `columns`.
    pub fn new(recorders: &'static Recorders, columns: usize, now: Nanos) -> Self {
        let lane = |ring: &'static Ring| Lane {
            ring,
            reader: ring.follow(),
            cells: Columns::new(columns, now),
            state: Cell::default(),
            alarm: None,
        };
        Self {
            lanes: recorders.rings().map(lane).collect(),
            bars: Columns::new(columns, now),
            wakes: vec![Half::None; WAKES],
            worst_latency: 0,
            lost: 0,
        }
    }

    /// Takes a batch of each P's events, and the queues as they are `now`.
    pub fn advance(&mut self, now: Nanos) {
        for p in 0..self.lanes.len() {
            let (Lane { ring, reader, .. }, mut buffer) =
                (&mut self.lanes[p], [Slot::default(); BATCH]);
            let Ok((lost, slots)) = reader.read(&mut buffer, |first, copy| ring.fetch(first, copy));
            if lost != 0 {
                // The end of a pause may be among them.
                self.lanes[p].state = Cell::default();
                self.lost += lost;
            }
            for (time, event) in slots.iter().copied().filter_map(Event::decode) {
                self.take(p, time, event);
            }
            let lane = &mut self.lanes[p];
            if slots.is_empty() && lost == 0 {
                lane.cells.at(now, lane.state);
            }
        }
        let queued =
            load::queued_globally() + processor::all().iter().map(load::queued_at).sum::<usize>();
        let queued = height(libm::log2f(queued as f32) / 2.0 + 1.0);
        let overdue = latency_height(load::overdue(now));
        let bars = self.bars.at(now, Bars { queued, latency: 0, overdue });
        (bars.queued, bars.overdue) = (bars.queued.max(queued), overdue);
    }

    fn take(&mut self, p: usize, time: Nanos, event: Event) {
        let Lane { cells, state, alarm, .. } = &mut self.lanes[p];
        let (cell, due) = (cells.at(time, *state), alarm.take().unwrap_or(time));
        match event {
            Event::Run { goroutine, .. } => state.goroutine = (goroutine as u32).max(1),
            Event::Leave { .. } => state.goroutine = 0,
            Event::Stop { path, .. } => cell.preempted_by = Some(path),
            Event::StopWorld {} | Event::Pause {} => state.paused = true,
            Event::StartWorld {} | Event::Resume {} => state.paused = false,
            Event::Alarm { due } => *alarm = Some(due),
            _ => {}
        }
        (cell.goroutine, cell.paused) = (state.goroutine, cell.paused || state.paused);
        match event {
            Event::Run { goroutine, .. } => self.pair(goroutine, Half::Ran { goroutine, at: time }),
            Event::Wake { goroutine } => {
                self.pair(goroutine, Half::Woken { goroutine, at: time, due })
            }
            _ => {}
        }
    }

    fn pair(&mut self, goroutine: u64, half: Half) {
        let other = &mut self.wakes[goroutine as usize % WAKES];
        match (core::mem::replace(other, half), half) {
            (Half::Woken { goroutine: woken, at, due }, Half::Ran { goroutine: ran, at: time })
            | (Half::Ran { goroutine: ran, at: time }, Half::Woken { goroutine: woken, at, due })
                if woken == ran && at <= time =>
            {
                *other = Half::None;
                let latency = time.saturating_sub(due);
                self.worst_latency = self.worst_latency.max(latency);
                let filler = Bars { latency: 0, ..self.bars.get(self.bars.latest) };
                let bars = self.bars.at(time, filler);
                bars.latency = bars.latency.max(latency_height(latency).max(1));
            }
            _ => {}
        }
    }
}

fn latency_height(latency: Nanos) -> u8 {
    height(libm::log10f(latency as f32 / (10 * MICROSECOND) as f32))
}

/// The cast makes zero of what is negative.
fn height(levels: f32) -> u8 {
    (levels * f32::from(PARTS) + 0.5) as u8
}
