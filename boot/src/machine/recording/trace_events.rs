//! The Trace Event Format, which is JSON that Perfetto opens.

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::Value;
use std::io::Write;

#[derive(Serialize)]
pub struct TraceEvent<'a> {
    #[serde(flatten)]
    pub kind: Kind,
    pub name: &'a str,
    pub pid: usize,
    pub tid: usize,
    #[serde(rename = "ts", serialize_with = "as_micros")]
    pub time: u64,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub args: Value,
}

#[derive(Serialize)]
#[serde(tag = "ph")]
pub enum Kind {
    #[serde(rename = "M")]
    Metadata,
    /// Those of one thread must nest.
    #[serde(rename = "X")]
    Slice {
        #[serde(rename = "dur", serialize_with = "as_micros")]
        duration: u64,
    },
    #[serde(rename = "i")]
    Instant,
    #[serde(rename = "s")]
    ArrowTail { cat: &'static str, id: u64 },
    /// With a `bp` of "e", it points at the slice around it and not at the next.
    #[serde(rename = "f")]
    ArrowHead { cat: &'static str, id: u64, bp: &'static str },
}

/// The two ends of an arrow, each of which must lie in a slice.
pub fn arrow(id: u64) -> [Kind; 2] {
    let cat = "wake";
    [Kind::ArrowTail { cat, id }, Kind::ArrowHead { cat, id, bp: "e" }]
}

fn as_micros<S: Serializer>(nanos: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(*nanos as f64 / 1000.0)
}

/// A file that is written an event at a time, each on its own line.
pub struct TraceFile<'a> {
    out: &'a mut dyn Write,
    events: u64,
}

impl<'a> TraceFile<'a> {
    pub fn begin(out: &'a mut dyn Write) -> Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, events: 0 })
    }

    /// A number that differs after each event.
    pub fn next_id(&self) -> u64 {
        self.events
    }

    pub fn add(&mut self, event: &TraceEvent<'_>) -> Result<()> {
        writeln!(self.out, "{}", if self.events == 0 { "" } else { "," })?;
        self.events += 1;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }

    pub fn end(self, metadata: &Value) -> Result<()> {
        Ok(writeln!(self.out, "\n],\"metadata\":{metadata}}}")?)
    }
}
