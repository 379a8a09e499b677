//! The trace: from each P's events to slices, marks and arrows.
//!
//! Each boot is a process. Each P has two threads: one for its goroutines, and one for
//! what sysmon and the IPI do to it.

use super::boot::{self, Boot, Entry, What};
use super::trace_events::{self, Kind, TraceEvent, TraceFile};
use anyhow::Result;
use gokern_abi::MAX_CORES;
use gokern_abi::recording::{Event, Path, Purpose};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::Write;

pub fn write(boots: &[Boot], out: &mut dyn Write) -> Result<String> {
    let mut file = TraceFile::begin(out)?;
    for (pid, boot) in (1..).zip(boots) {
        let tracks = (0..boot.processors).map(|_| Track::default()).collect();
        Writer { file: &mut file, pid, boot, tracks, wakes: HashMap::new() }.write_boot()?;
    }
    file.end(&json!({ "lost events": boot::lost(boots, Purpose::Trace) }))?;
    Ok(format!("{} events{}", boot::entries(boots), boot::shortfall(boots, Purpose::Trace)))
}

struct Writer<'a, 'file> {
    file: &'a mut TraceFile<'file>,
    pid: usize,
    boot: &'a Boot,
    tracks: Vec<Track>,
    /// For each goroutine that has been woken and has not yet run.
    wakes: HashMap<u64, Wake>,
}

/// What is under way on one P.
#[derive(Default)]
struct Track {
    slice: Option<Slice>,
    /// A part of a pause, and when it began.
    pause: Option<(&'static str, u64)>,
    /// How many events were lost, and from when.
    gap: Option<(u64, u64)>,
    /// When the alarm was due, if the last event was one.
    alarm: Option<u64>,
}

struct Slice {
    start: u64,
    goroutine: u64,
    site: u64,
    wake: Option<Wake>,
    /// The last request that it stopped for.
    stop: Option<(Path, usize)>,
}

struct Wake {
    time: u64,
    p: usize,
    /// When it ought to have been woken: for a sleeper, its deadline.
    due: u64,
}

#[derive(Clone, Copy)]
enum Thread {
    Goroutines(usize),
    Sysmon(usize),
}

impl Thread {
    fn id(self) -> usize {
        // Clear of the processes' ids, since a thread with its process's is the main one.
        1000 + match self {
            Self::Goroutines(p) => 2 * p,
            Self::Sysmon(p) => 2 * p + 1,
        }
    }
}

impl Writer<'_, '_> {
    fn write_boot(mut self) -> Result<()> {
        self.set_name("process_name", Thread::Goroutines(0), &self.boot.name)?;
        for p in 0..self.tracks.len() {
            self.set_name("thread_name", Thread::Goroutines(p), &format!("P {p}"))?;
            self.set_name("thread_name", Thread::Sysmon(p), &format!("P {p} sysmon"))?;
        }
        let mut entries: Vec<&Entry> = self.boot.entries.iter().collect();
        entries.sort_by_key(|entry| entry.time);
        for &Entry { time, p, what } in entries {
            self.end_gap(p, time)?;
            match what {
                What::Event(event) => self.on_event(p, time, event)?,
                What::Lost(count) => {
                    self.end_slice(p, time, "unknown: events were lost")?;
                    self.tracks[p] = Track { gap: Some((count, time)), ..Track::default() };
                }
            }
        }
        let end = self.boot.span.unwrap_or_default().1;
        (0..self.tracks.len()).try_for_each(|p| {
            self.end_gap(p, end)?;
            self.end_slice(p, end, "still running at the end")
        })
    }

    fn on_event(&mut self, p: usize, time: u64, event: Event) -> Result<()> {
        let (own, sysmon) = (Thread::Goroutines(p), Thread::Sysmon(p));
        let alarm = self.tracks[p].alarm.take();
        match event {
            Event::Run { goroutine, site } => {
                let wake = self.wakes.remove(&goroutine);
                self.tracks[p].slice =
                    Some(Slice { start: time, goroutine, site, wake, stop: None });
                Ok(())
            }
            Event::Leave { reason } => {
                self.end_slice(p, time, self.boot.text(reason).unwrap_or("unknown"))
            }
            Event::Wake { goroutine } => {
                // The run that would have used an earlier one may be among the lost.
                if self.tracks.iter().all(|track| track.gap.is_none()) {
                    self.wakes.insert(goroutine, Wake { time, p, due: alarm.unwrap_or(time) });
                }
                let args = json!({ "goroutine": goroutine, "by alarm": alarm.is_some() });
                // An arrow can only leave from a slice.
                self.slice("wake", own, time, time + 1, args)
            }
            Event::Alarm { due } => {
                self.tracks[p].alarm = Some(due);
                Ok(())
            }
            Event::Steal { victim, count } => {
                self.instant("steal", own, time, json!({ "from P": victim, "goroutines": count }))
            }
            Event::Visit {} => self.instant("sysmon visit", sysmon, time, Value::Null),
            Event::Poison { target } | Event::Signal { target } if target >= MAX_CORES => Ok(()),
            Event::Poison { target } => {
                self.instant("poison guard", Thread::Sysmon(target), time, json!({ "by P": p }))
            }
            Event::Signal { target } => {
                self.instant("IPI sent", Thread::Sysmon(target), time, json!({ "by P": p }))
            }
            Event::Signalled { pc } => self.instant("IPI arrives", sysmon, time, self.place(pc)),
            Event::Refuse { why, pc } => {
                let mut args = self.place(pc);
                args["reason"] = why.text().into();
                self.instant(&format!("refused: {}", why.text()), sysmon, time, args)
            }
            Event::Stop { path, pc } => {
                self.tracks[p].slice.iter_mut().for_each(|slice| slice.stop = Some((path, pc)));
                self.instant(&format!("stopped by {}", path.text()), sysmon, time, self.place(pc))
            }
            Event::StopWorld {} => self.set_pause(p, time, Some("stopping the world")),
            Event::WorldStopped {} => self.set_pause(p, time, Some("world stopped")),
            Event::Pause {} => self.set_pause(p, time, Some("paused")),
            Event::StartWorld {} | Event::Resume {} => self.set_pause(p, time, None),
            Event::Calls { .. }
            | Event::Sample { .. }
            | Event::Text { .. }
            | Event::Bytes { .. } => Ok(()),
        }
    }

    fn end_slice(&mut self, p: usize, end: u64, reason: &str) -> Result<()> {
        self.set_pause(p, end, None)?;
        let Some(Slice { start, goroutine, site, wake, stop }) = self.tracks[p].slice.take() else {
            return Ok(());
        };
        let thread = Thread::Goroutines(p);
        let mut args = json!({ "goroutine": goroutine, "ended": reason });
        if let Some(site) = self.boot.created_at(goroutine, site) {
            args["created at"] = site.into();
        }
        if let Some((path, pc)) = stop.filter(|_| reason == "preempted") {
            args["preempted by"] = path.text().into();
            args["preempted in"] = self.place(pc);
        }
        if let Some(wake) = &wake {
            args["wake-up latency (ns)"] = start.saturating_sub(wake.due).into();
        }
        let name = match self.boot.text(goroutine) {
            Some(name) => format!("{name} (goroutine {goroutine})"),
            None => format!("goroutine {goroutine}"),
        };
        self.slice(&name, thread, start, end, args)?;
        if let Some(wake) = wake {
            let [tail, head] = trace_events::arrow(self.file.next_id());
            self.emit(tail, "wake", Thread::Goroutines(wake.p), wake.time, Value::Null)?;
            self.emit(head, "wake", thread, start, Value::Null)?;
        }
        Ok(())
    }

    fn set_pause(&mut self, p: usize, time: u64, part: Option<&'static str>) -> Result<()> {
        match std::mem::replace(&mut self.tracks[p].pause, part.map(|part| (part, time))) {
            Some((name, start)) => {
                self.slice(name, Thread::Goroutines(p), start, time, Value::Null)
            }
            None => Ok(()),
        }
    }

    fn end_gap(&mut self, p: usize, end: u64) -> Result<()> {
        let Some((count, start)) = self.tracks[p].gap.take() else { return Ok(()) };
        self.wakes.clear();
        let name = format!("{count} events lost");
        self.slice(&name, Thread::Goroutines(p), start, end, json!({ "lost": count }))
    }

    /// The function whose code holds `pc`, and the line, which may be an inlined one's.
    fn place(&self, pc: usize) -> Value {
        let symbols = self.boot.symbols.view();
        let mut args = json!({ "function": symbols.function(pc as u64), "pc": format!("{pc:#x}") });
        if let Some(place) = symbols.places(pc as u64).next() {
            args["innermost function"] = place.function.into();
            args["line"] = format!("{}:{}", place.file, place.line).into();
        }
        args
    }

    fn set_name(&mut self, what: &str, thread: Thread, name: &str) -> Result<()> {
        self.emit(Kind::Metadata, what, thread, 0, json!({ "name": name }))
    }

    fn slice(&mut self, name: &str, on: Thread, start: u64, end: u64, args: Value) -> Result<()> {
        self.emit(Kind::Slice { duration: end.saturating_sub(start) }, name, on, start, args)
    }

    fn instant(&mut self, name: &str, on: Thread, time: u64, args: Value) -> Result<()> {
        self.emit(Kind::Instant, name, on, time, args)
    }

    fn emit(&mut self, kind: Kind, name: &str, on: Thread, time: u64, args: Value) -> Result<()> {
        self.file.add(&TraceEvent { kind, name, pid: self.pid, tid: on.id(), time, args })
    }
}
