//! The profile, as the gzipped protocol buffer that `go tool pprof` reads.

use super::boot::{self, Boot};
use super::pprof_messages::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};
use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use gokern_abi::IMAGE_BASE;
use gokern_abi::recording::{Purpose, SAMPLE_PERIOD};
use indexmap::IndexSet;
use prost::Message;
use std::collections::HashMap;
use std::io::Write;

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: IndexSet<String>,
    /// Each one's name and file.
    functions: IndexSet<(u64, u64)>,
}

pub fn write(boots: &[Boot], out: &mut dyn Write) -> Result<String> {
    let mut builder = Builder::default();
    builder.string("");
    let [count, time] = [("samples", "count"), ("cpu", "nanoseconds")]
        .map(|(kind, unit)| ValueType { kind: builder.string(kind), unit: builder.string(unit) });
    boots.iter().for_each(|boot| builder.add_boot(boot));
    let function = |(id, (name, file))| Function { id, name, file };
    let profile = Profile {
        sample_types: vec![count, time.clone()],
        period_type: Some(time),
        period: SAMPLE_PERIOD,
        functions: (1..).zip(builder.functions).map(function).collect(),
        strings: builder.strings.into_iter().collect(),
        ..builder.profile
    };
    let mut zipped = GzEncoder::new(out, Compression::default());
    zipped.write_all(&profile.encode_to_vec())?;
    zipped.finish()?;
    let samples =
        profile.samples.iter().map(|sample| sample.values[0]).fold(0, u64::saturating_add);
    Ok(format!("{samples} samples{}", boot::shortfall(boots, Purpose::Profile)))
}

impl Builder {
    fn add_boot(&mut self, boot: &Boot) {
        let (mapping, file) = (self.profile.mappings.len() as u64 + 1, self.string(&boot.name));
        self.profile.mappings.push(Mapping {
            id: mapping,
            start: IMAGE_BASE,
            limit: u64::MAX,
            file,
            has_functions: true,
            has_files: true,
            has_lines: true,
            has_inlined_frames: true,
        });
        self.profile.duration_nanos += boot.span.map_or(0, |(first, last)| last - first);
        let mut locations = HashMap::new();
        for (sample, &periods) in &boot.samples {
            let locate = |&address| {
                *locations
                    .entry(address)
                    .or_insert_with(|| self.location(boot, mapping, address as u64))
            };
            let locations = sample.addresses.iter().map(locate).collect();
            let labels = self.labels(boot, sample);
            let values = vec![periods, periods.saturating_mul(SAMPLE_PERIOD)];
            self.profile.samples.push(Sample { locations, values, labels });
        }
    }

    fn labels(&mut self, boot: &Boot, sample: &boot::Sample) -> Vec<Label> {
        let id = sample.goroutine;
        let goroutine = if id == 0 { "scheduler".into() } else { id.to_string() };
        let labels = [
            ("goroutine", Some(&*goroutine)),
            ("name", boot.text(id)),
            ("created_at", boot.created_at(id, sample.site)),
        ];
        let label = |(key, text): (_, Option<_>)| {
            Some(Label { text: self.string(text?), key: self.string(key) })
        };
        labels.into_iter().filter_map(label).collect()
    }

    fn location(&mut self, boot: &Boot, mapping: u64, address: u64) -> u64 {
        let lines = boot.symbols.view().places(address).map(|place| {
            let function = (self.string(place.function), self.string(place.file));
            Line {
                function: self.functions.insert_full(function).0 as u64 + 1,
                line: place.line.into(),
            }
        });
        let (lines, id) = (lines.collect(), self.profile.locations.len() as u64 + 1);
        self.profile.locations.push(Location { id, mapping, address, lines });
        id
    }

    fn string(&mut self, text: &str) -> u64 {
        self.strings.insert_full(printable(text)).0 as u64
    }
}

/// pprof prints texts to the terminal as they are, so control characters are spelt out.
fn printable(text: &str) -> String {
    let spelt =
        |it: char| if it.is_control() { it.escape_default().to_string() } else { it.into() };
    text.chars().map(spelt).collect()
}
