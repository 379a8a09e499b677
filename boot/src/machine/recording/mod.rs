//! `--trace` and `--pprof`: reading the kernel's rings as it runs, and writing the files.
//!
//! The rings are read through QEMU, so the guest spends nothing on sending them, and
//! its last events are there however it ends. The state is global because the files are
//! written on a signal too.

mod boot;
mod feed;
mod pprof;
mod pprof_messages;
mod trace;
mod trace_events;

use super::monitor::Monitor;
use crate::link::SymbolTable;
use crate::output;
use anyhow::{Context, Result, ensure};
use boot::Boot;
use feed::Feed;
use fs_err::File;
use gokern_abi::recording::Notice;
use parking_lot::Mutex;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

static CURRENT: Mutex<Option<Recording>> = Mutex::new(None);

/// Writes a file, and returns a summary of it.
type Format = fn(&[Boot], &mut dyn Write) -> Result<String>;

struct Recording {
    outputs: Vec<(File, Format)>,
    boots: Vec<Boot>,
    /// The last boot's, while it runs.
    rings: Option<Rings>,
}

struct Rings {
    monitor: Arc<Mutex<Monitor>>,
    feeds: Vec<Feed>,
}

/// Runs `work`, and writes what its boots record to these files.
pub fn record<T>(
    trace: Option<&Path>,
    profile: Option<&Path>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut outputs = Vec::new();
    for (path, format) in [(trace, trace::write as Format), (profile, pprof::write)] {
        if let Some(path) = path {
            outputs.push((File::create(path)?, format));
        }
    }
    if let (Some(trace), Some(profile)) = (trace, profile) {
        let is_same = same_file::is_same_file(trace, profile).with_context(|| {
            format!("cannot compare {} with {}", trace.display(), profile.display())
        })?;
        ensure!(!is_same, "--trace and --pprof name the same file, {}", trace.display());
    }
    if !outputs.is_empty() {
        *CURRENT.lock() = Some(Recording { outputs, boots: Vec::new(), rings: None });
        thread::spawn(|| {
            while CURRENT.lock().as_mut().map(Recording::poll).is_some() {
                thread::sleep(POLL_INTERVAL);
            }
        });
    }
    let (outcome, written) = (work(), finish());
    outcome.and_then(|outcome| written.map(|()| outcome))
}

pub fn begin_boot(name: &str, symbols: &SymbolTable, monitor: &Arc<Mutex<Monitor>>) {
    if let Some(Recording { boots, rings, .. }) = &mut *CURRENT.lock() {
        boots.push(Boot::new(name, symbols.clone(), boots));
        *rings = Some(Rings { monitor: monitor.clone(), feeds: Vec::new() });
    }
}

pub fn on_notice(time: u64, notice: Notice) {
    if let Some((boot, rings)) = CURRENT.lock().as_mut().and_then(Recording::running) {
        boot.saw_time(time);
        if let Notice::Ring { purpose, address, capacity } = notice {
            match Feed::new(boot, time, purpose, address, capacity) {
                Ok(feed) => rings.feeds.push(feed),
                Err(error) => boot.cut_short = Some(error.to_string()),
            }
        }
    }
}

/// Reads the last events. It must come before QEMU is killed.
pub fn end_boot() {
    CURRENT.lock().iter_mut().for_each(Recording::end_boot);
}

/// Writes the files, unless that has been done. It returns only once they are whole.
pub fn finish() -> Result<()> {
    let mut current = CURRENT.lock();
    let Some(mut recording) = current.take() else { return Ok(()) };
    recording.end_boot();
    let write = |(file, format): (File, Format)| {
        let mut out = BufWriter::new(file);
        let summary = format(&recording.boots, &mut out)?;
        out.flush()?;
        output::note(format_args!("wrote {} ({summary})", out.get_ref().path().display()));
        Ok(())
    };
    recording.outputs.into_iter().try_for_each(write)
}

impl Recording {
    fn running(&mut self) -> Option<(&mut Boot, &mut Rings)> {
        self.boots.last_mut().zip(self.rings.as_mut())
    }

    fn poll(&mut self) {
        let Some((boot, Rings { monitor, feeds })) = self.running() else { return };
        let read = |address, bytes: &mut [u8]| monitor.lock().read(address, bytes);
        if let Err(error) = feeds.iter_mut().try_for_each(|feed| feed.poll(boot, read)) {
            boot.cut_short = Some(format!("{error:#}"));
            self.rings = None;
        }
    }

    fn end_boot(&mut self) {
        if let Some(rings) = &self.rings {
            // If this fails, so does the poll, which notes why.
            _ = rings.monitor.lock().stop();
        }
        self.poll();
        self.rings = None;
    }
}
