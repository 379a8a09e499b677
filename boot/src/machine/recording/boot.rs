//! What has been recorded of one boot.

use crate::link::SymbolTable;
use gokern_abi::recording::{Event, Purpose};
use std::collections::{BTreeMap, HashMap};

/// A trace keeps this many events, which is 150 MB or more, and counts the rest as lost.
const MAX_EVENTS: usize = 2_000_000;

/// Its spawn site is the kernel's, and of no interest.
const MAIN_GOROUTINE: u64 = 1;

pub struct Boot {
    pub name: String,
    pub symbols: SymbolTable,
    /// How many Ps are traced.
    pub processors: usize,
    pub texts: HashMap<u64, String>,
    /// The trace's events, in order for each P.
    pub entries: Vec<Entry>,
    /// How many periods each kind of sample stands for.
    pub samples: BTreeMap<Sample, u64>,
    /// The first and the last time that the kernel gave.
    pub span: Option<(u64, u64)>,
    /// How many events were lost, indexed by [`Purpose`].
    pub lost: [u64; 2],
    /// Why the last events could not be read.
    pub cut_short: Option<String>,
    /// How many entries the boots before it have left room for.
    room: usize,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub time: u64,
    pub p: usize,
    pub what: What,
}

#[derive(Clone, Copy)]
pub enum What {
    Event(Event),
    /// So many are missing from here to the P's next entry.
    Lost(u64),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    pub goroutine: u64,
    pub site: u64,
    /// Innermost first.
    pub addresses: Vec<usize>,
}

impl Boot {
    pub fn new(name: &str, symbols: SymbolTable, earlier: &[Self]) -> Self {
        Self {
            name: name.into(),
            symbols,
            processors: 0,
            texts: HashMap::new(),
            entries: Vec::new(),
            samples: BTreeMap::new(),
            span: None,
            lost: [0; 2],
            cut_short: None,
            room: MAX_EVENTS.saturating_sub(entries(earlier)),
        }
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= self.room
    }

    pub fn saw_time(&mut self, time: u64) {
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }

    pub fn text(&self, key: u64) -> Option<&str> {
        self.texts.get(&key).map(String::as_str)
    }

    pub fn created_at(&self, goroutine: u64, site: u64) -> Option<&str> {
        self.text(site).filter(|_| goroutine != MAIN_GOROUTINE)
    }
}

pub fn entries(boots: &[Boot]) -> usize {
    boots.iter().map(|boot| boot.entries.len()).sum()
}

pub fn lost(boots: &[Boot], purpose: Purpose) -> u64 {
    boots.iter().map(|boot| boot.lost[purpose as usize]).fold(0, u64::saturating_add)
}

/// What to add to a file's summary about the events that it lacks.
pub fn shortfall(boots: &[Boot], purpose: Purpose) -> String {
    let lost = lost(boots, purpose);
    let mut notes = Vec::from_iter((lost != 0).then(|| format!("{lost} events lost")));
    if purpose == Purpose::Trace && boots.iter().any(Boot::is_full) {
        notes.push(format!("a trace keeps the first {MAX_EVENTS}"));
    }
    let cut_short = boots.iter().find_map(|boot| boot.cut_short.as_ref());
    notes.extend(cut_short.map(|why| format!("the end may be missing: {why}")));
    notes.iter().flat_map(|note| ["; ", note]).collect()
}
