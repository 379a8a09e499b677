//! The command's readers and writers of traces and profiles, with a mock for the guest.

#![allow(dead_code, reason = "the command uses more of these modules")]

#[path = "../../../src/machine/recording/boot.rs"]
mod boot;
#[path = "../../../src/machine/recording/feed.rs"]
mod feed;
#[path = "../../../src/machine/recording/pprof.rs"]
mod pprof;
#[path = "../../../src/machine/recording/pprof_messages.rs"]
mod pprof_messages;
#[path = "../../../src/machine/recording/trace.rs"]
mod trace;
#[path = "../../../src/machine/recording/trace_events.rs"]
mod trace_events;

use anyhow::Context;
use feed::Feed;
use gokern_abi::recording::Purpose;
use gokern_abi::ring::Slot;
use prost::Message;
use std::io::Read;

/// What those modules import from the crate's root.
pub mod link {
    use gokern_abi::symbols::Symbols;

    pub struct SymbolTable;

    impl SymbolTable {
        pub fn view(&self) -> Symbols<'_> {
            Symbols::default()
        }
    }
}

const SLOTS: usize = 8;

/// Takes a word from `script`: mostly a small one, and sometimes an extreme.
fn word(script: &mut &[u8]) -> u64 {
    match script.split_off_first().copied().unwrap_or(0) {
        small @ ..0xe0 => u64::from(small % 32),
        shift @ ..0xf8 => 0x6122_5c0a_ff80_1b00 >> (shift % 8 * 8),
        large => u64::MAX - u64::from(!large),
    }
}

/// `script` plays a guest that may write anything in its rings and notices. Whatever can
/// be read of them must make well-formed files.
pub fn trace_stream(mut script: &[u8]) {
    let mut boot = boot::Boot::new("fuzz", link::SymbolTable, &[]);
    let mut rings: Vec<(Feed, [Slot; 1 + SLOTS])> = Vec::new();
    while let Some(&step) = script.split_off_first() {
        let (chosen, script) = (usize::from(step / 16) % rings.len().max(1), &mut script);
        match (step % 16, rings.get_mut(chosen)) {
            (0, _) | (_, None) => {
                let purpose = if step < 192 { Purpose::Trace } else { Purpose::Profile };
                let [time, address, capacity] = match word(script) {
                    0 => [(); 3].map(|()| word(script)),
                    time => [time, 0, SLOTS as u64],
                };
                boot.saw_time(time >> 8);
                let feed =
                    Feed::new(&mut boot, time >> 8, purpose, address as usize, capacity as usize);
                rings.extend(feed.ok().map(|feed| (feed, Default::default())));
            }
            (1, Some((_, memory))) => memory[0][0] = word(script),
            (2..6, Some((feed, memory))) => {
                let memory: &[u8] = bytemuck::cast_slice(memory);
                let polled = feed.poll(&mut boot, |address, copy| {
                    let bytes = memory.get(address..).and_then(|rest| rest.get(..copy.len()));
                    copy.copy_from_slice(bytes.context("no such memory")?);
                    Ok(())
                });
                if let Err(error) = polled {
                    boot.cut_short = Some(error.to_string());
                    break;
                }
            }
            (_, Some((_, memory))) => {
                let (written, tag) = (memory[0][0], word(script) % 21);
                let [time, first, second, third] = [(); 4].map(|()| word(script));
                memory[1 + written as usize % SLOTS] = [time << 8 | tag, first, second, third];
                memory[0][0] = written.wrapping_add(1);
            }
        }
    }

    let (boots, mut json, mut zipped, mut profile) = ([boot], Vec::new(), Vec::new(), Vec::new());
    trace::write(&boots, &mut json).unwrap();
    assert!(serde_json::from_slice::<serde_json::Value>(&json).unwrap()["traceEvents"].is_array());
    pprof::write(&boots, &mut zipped).unwrap();
    flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut profile).unwrap();
    let profile = pprof_messages::Profile::decode(&profile[..]).unwrap();
    assert_eq!(profile.samples.len(), boots[0].samples.len());
}
