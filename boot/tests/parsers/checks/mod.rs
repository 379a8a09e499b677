//! What must hold of each parser, whatever its input. None may panic or hang.

mod recording;

pub use recording::{link, trace_stream};

use gokern_abi::bundle::{Bundle, Strings};
use gokern_abi::serial::{self, Decoder, Event, Input, InputDecoder};
use gokern_abi::settings::{Settings, THRESHOLD_MICROS};

/// Bytes from 128 up stand for `words`, so that random ones make some sense.
fn spelt(bytes: &[u8], words: &[&[u8]]) -> Vec<u8> {
    let spell = |byte: &u8| match byte.checked_sub(128) {
        Some(word) => words[usize::from(word) % words.len()].to_vec(),
        None => vec![*byte],
    };
    bytes.iter().flat_map(spell).collect()
}

fn spelt_text(bytes: &[u8], words: &str) -> String {
    let words: Vec<_> = words.split('|').map(str::as_bytes).collect();
    String::from_utf8(spelt(bytes, &words)).unwrap()
}

/// The line means the same however it is cut, and nothing before the greeting. Any
/// standard input arrives whole.
pub fn serial_framing(bytes: &[u8]) {
    let words = [serial::GREETING, b"\xff", b"\xffe", b"\xffn", b"\xffi", b"\xffx", b"\xffgo"];
    let line = spelt(bytes, &words);
    let decode = |piece_len| {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        for mut piece in line.chunks(piece_len) {
            while let Some(event) = decoder.next(&mut piece) {
                match event {
                    Event::Text(stream, text) => {
                        events.extend(text.chunks(1).map(|byte| Event::Text(stream, byte)));
                    }
                    other => events.push(other),
                }
            }
            assert!(piece.is_empty());
        }
        (decoder.was_greeted(), events)
    };
    let (was_greeted, events) = decode(usize::MAX);
    assert_eq!(was_greeted, line.windows(serial::GREETING.len()).any(|it| it == serial::GREETING));
    assert!(was_greeted || events.is_empty());
    assert!([1, 3].into_iter().all(|piece_len| decode(piece_len).1 == events));

    let mut decoder = InputDecoder::default();
    let sent = serial::escape_input(&line).chain(serial::END_OF_INPUT);
    let expected = line.iter().copied().map(Input::Byte).chain([Input::End]);
    assert!(sent.filter_map(|byte| decoder.next(byte)).eq(expected));
}

/// What is accepted is within its limits. What is not gets one line that names the variable.
pub fn settings(bytes: &[u8]) {
    let env = spelt_text(
        bytes,
        "\0GODEBUG=|\0GOGC=|\0GOMAXPROCS=|\0GOKERN_REBOOT=|\0GODEBUG=preemptus=|,preemptus=|\
         ,asyncpreemptoff=|,gctrace=|,schedtrace=|off|0|1|20|-|+| |\0|4294967296|2147483647|é",
    );
    match Settings::parse(Strings(&env), |key| assert!(!key.is_empty() && env.contains(key))) {
        Ok(settings) => {
            assert!(THRESHOLD_MICROS.contains(&settings.threshold_micros));
            assert!(settings.gomaxprocs != 0 && settings.schedtrace_millis != Some(0));
        }
        Err(error) => {
            let message = error.to_string();
            let variable = message.split_once(':').unwrap().0;
            assert!(Strings(&env).value_of(variable).is_some(), "{message}");
            assert!(!message.contains(char::is_control), "{message}");
        }
    }
}

/// An event that is accepted reads back as itself.
pub fn test_events(bytes: &[u8]) {
    use gokern_abi::test_events::Event;
    let line =
        spelt_text(bytes, "planned |ignored |started |panics |returned |leaked |true|7| |+|é");
    if let Some(event) = Event::parse(&line) {
        assert_eq!(Event::parse(&event.to_string()), Some(event));
    }
}

/// So does a bundle. Its tables come only from the link step, and are trusted.
pub fn bundle(bytes: &[u8]) {
    let aligned = |bytes: &[u8]| -> Vec<u32> {
        bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
    };
    let words =
        aligned(&spelt(bytes, &[&[0; 4], &[0; 16], &[1, 0, 0, 0], &[48, 0, 0, 0], &[0xff; 4]]));
    if let Some(bundle) = Bundle::decode(bytemuck::cast_slice(&words)) {
        let again = aligned(&bundle.encode());
        assert_eq!(Bundle::decode(bytemuck::cast_slice(&again)), Some(bundle));
    }
}
