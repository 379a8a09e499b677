//! The variables that the kernel reads: checked by the command, applied by the kernel.

use crate::bundle::Strings;
use core::fmt;
use core::ops::RangeInclusive;

/// The variables that `gokern run` passes on from the host.
pub const INHERITED: [&str; 3] = ["GOMAXPROCS", "GODEBUG", "GOGC"];

/// The variables by which `gokern run` passes on `--trace`, `--pprof` and `--gdb`.
pub const OBSERVERS: [&str; 3] = ["GOKERN_TRACE", "GOKERN_PPROF", "GOKERN_GDB"];

/// The preemption thresholds allowed, in microseconds.
pub const THRESHOLD_MICROS: RangeInclusive<u32> = 20..=60_000_000;

/// How the runtime starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The most Ps to use.
    pub gomaxprocs: u32,
    /// False under `asyncpreemptoff=1`.
    pub async_preemption: bool,
    /// How long a goroutine may hold its P while work waits.
    pub threshold_micros: u32,
    /// `GOGC`: by how many percent the heap grows between collections. `None` is `off`.
    pub gc_percent: Option<u32>,
    /// True under `gctrace=1`.
    pub gc_trace: bool,
    /// `GOKERN_REBOOT`: the seconds from the end of an image's program to a reboot.
    pub reboot_after: Option<u32>,
    /// `schedtrace=MS`, unless that is zero.
    pub schedtrace_millis: Option<u32>,
    /// Whether the host wants a trace.
    pub traces: bool,
    /// Whether the host wants a profile.
    pub profiles: bool,
    /// Whether `main` waits for the host's word.
    pub awaits_debugger: bool,
}

/// A setting whose value makes no sense.
#[derive(Debug, PartialEq, Eq)]
pub struct BadValue<'a> {
    variable: &'static str,
    text: &'a str,
    allowed: RangeInclusive<u32>,
    /// What else would do, as it ends the message.
    alternative: &'static str,
}

impl fmt::Display for BadValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variable, text, allowed, alternative } = self;
        let (low, high) = (allowed.start(), allowed.end());
        write!(
            f,
            "{variable}: in {text:?}, expected a whole number from {low} to {high}{alternative}"
        )
    }
}

impl Settings {
    /// Reads the settings from `env`, reporting each `GODEBUG` key that is not ours.
    pub fn parse<'a>(
        env: Strings<'a>,
        mut unknown_key: impl FnMut(&'a str),
    ) -> Result<Self, BadValue<'a>> {
        let [traces, profiles, awaits_debugger] =
            OBSERVERS.map(|name| env.value_of(name) == Some("1"));
        let mut settings = Self {
            gomaxprocs: u32::MAX,
            async_preemption: true,
            threshold_micros: 10_000,
            gc_percent: Some(100),
            gc_trace: false,
            reboot_after: None,
            schedtrace_millis: None,
            traces,
            profiles,
            awaits_debugger,
        };
        let variable = |name| env.value_of(name).map(str::trim).filter(|text| !text.is_empty());
        if let Some(text) = variable("GOMAXPROCS") {
            settings.gomaxprocs = number("GOMAXPROCS", text, text, 1..=i32::MAX as u32)?;
        }
        if let Some(text) = variable("GOGC") {
            // As in Go, a negative number is another way to say `off`.
            let is_off = text == "off" || text.parse::<i32>().is_ok_and(i32::is_negative);
            let percent = (!is_off).then(|| number("GOGC", text, text, 0..=i32::MAX as u32));
            let or_off = |error| BadValue { alternative: ", or off", ..error };
            settings.gc_percent = percent.transpose().map_err(or_off)?;
        }
        if let Some(text) = variable("GOKERN_REBOOT") {
            settings.reboot_after = Some(number("GOKERN_REBOOT", text, text, 0..=86_400)?);
        }
        for item in variable("GODEBUG").unwrap_or_default().split(',') {
            let (key, value) = item.split_once('=').unwrap_or((item, ""));
            let value_in = |allowed| number("GODEBUG", item, value, allowed);
            match key.trim() {
                "" => {}
                "asyncpreemptoff" => settings.async_preemption = value_in(0..=1)? == 0,
                "gctrace" => settings.gc_trace = value_in(0..=1)? == 1,
                "preemptus" => settings.threshold_micros = value_in(THRESHOLD_MICROS)?,
                "schedtrace" => {
                    settings.schedtrace_millis =
                        Some(value_in(0..=86_400_000)?).filter(|&ms| ms != 0);
                }
                key => unknown_key(key),
            }
        }
        Ok(settings)
    }
}

fn number<'a>(
    variable: &'static str,
    text: &'a str,
    value: &str,
    allowed: RangeInclusive<u32>,
) -> Result<u32, BadValue<'a>> {
    let parsed = value.trim().parse().ok().filter(|number| allowed.contains(number));
    parsed.ok_or(BadValue { variable, text, allowed, alternative: "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_line_ends_and_foreign_keys_are_tolerated() {
        let env = "GOMAXPROCS=3\r\0GODEBUG=http2client=0, asyncpreemptoff=1,,preemptus = 50 \0";
        let mut unknown = Vec::new();
        let settings = Settings::parse(Strings(env), |key| unknown.push(key));
        let expected = Settings {
            gomaxprocs: 3,
            async_preemption: false,
            threshold_micros: 50,
            ..Settings::parse(Strings(""), drop).unwrap()
        };
        assert_eq!(settings, Ok(expected));
        assert_eq!(unknown, ["http2client"]);
    }

    #[test]
    fn nonsense_names_its_variable() {
        for entry in [
            "GOMAXPROCS=0",
            "GOMAXPROCS=two",
            "GOGC=lots",
            "GOKERN_REBOOT=yes",
            "GODEBUG=preemptus=19",
            "GODEBUG=preemptus=1ms",
            "GODEBUG=asyncpreemptoff",
            "GODEBUG=schedtrace=1s",
        ] {
            let error = Settings::parse(Strings(entry), drop).unwrap_err().to_string();
            let (variable, value) = entry.split_once('=').unwrap();
            assert!(error.starts_with(variable) && error.contains(value), "{error}");
        }
    }
}
