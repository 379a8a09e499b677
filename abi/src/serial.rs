//! The framing that carries four streams and a verdict over one serial line.
//!
//! [`ESCAPE`] never occurs in UTF-8. It introduces a command: a stream's tag
//! switches to that stream, `x` and one more byte end the run, and a second
//! `ESCAPE` stands for itself. Everything before [`GREETING`] is the firmware's.
//!
//! Standard input goes the other way, escaped likewise, once the kernel asks for it.

/// Introduces a command.
pub const ESCAPE: u8 = 0xff;

/// The kernel's first bytes. The stream after them is [`Stream::Stdout`].
pub const GREETING: &[u8] = b"\xffgokern";

const EXIT: u8 = b'x';
const INPUT: u8 = b'i';

/// The command that asks the host for its standard input.
pub const WANT_INPUT: [u8; 2] = [ESCAPE, INPUT];

/// What the host sends after the last of its standard input.
pub const END_OF_INPUT: [u8; 2] = [ESCAPE, EXIT];

/// Where text goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Stream {
    /// The program's output.
    #[default]
    Stdout = b'o',
    /// `eprintln!` and crash reports.
    Stderr = b'e',
    /// The [`crate::test_events`].
    Tests = b't',
    /// [`Notice`](crate::recording::Notice)s, a little-endian slot each.
    Notices = b'n',
}

impl Stream {
    /// The command that switches to this stream.
    pub fn command(self) -> [u8; 2] {
        [ESCAPE, self as u8]
    }
}

/// The command that ends the run with `status`.
pub fn exit_command(status: u8) -> [u8; 3] {
    [ESCAPE, EXIT, status]
}

/// What a piece of the serial line meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// Bytes on a stream.
    Text(Stream, &'a [u8]),
    /// The program has begun to read.
    WantsInput,
    /// The verdict.
    Exit(u8),
}

/// Reads the serial line, however it is cut into pieces.
#[derive(Default)]
pub struct Decoder {
    /// How much of [`GREETING`] the last bytes matched.
    greeted: usize,
    stream: Stream,
    state: State,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Text,
    Command,
    Status,
}

impl Decoder {
    /// Whether the kernel has started.
    pub fn was_greeted(&self) -> bool {
        self.greeted == GREETING.len()
    }

    /// Consumes `input` up to the end of its next event.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Event<'a>> {
        while let Some(&byte) = input.first() {
            if self.was_greeted() && self.state == State::Text && byte != ESCAPE {
                let len = input.iter().take_while(|&&byte| byte != ESCAPE).count();
                return Some(Event::Text(self.stream, input.split_off(..len)?));
            }
            input.split_off_first();
            if let Some(event) = self.control_byte(byte) {
                return Some(event);
            }
        }
        None
    }

    fn control_byte(&mut self, byte: u8) -> Option<Event<'static>> {
        if !self.was_greeted() {
            let matches = byte == GREETING[self.greeted];
            self.greeted = if matches { self.greeted + 1 } else { (byte == ESCAPE).into() };
            return None;
        }
        match (core::mem::take(&mut self.state), byte) {
            (State::Text, _) => self.state = State::Command,
            (State::Status, status) => return Some(Event::Exit(status)),
            (State::Command, ESCAPE) => return Some(Event::Text(self.stream, &[ESCAPE])),
            (State::Command, INPUT) => return Some(Event::WantsInput),
            (State::Command, EXIT) => self.state = State::Status,
            (State::Command, tag) => {
                let streams = [Stream::Stdout, Stream::Stderr, Stream::Tests, Stream::Notices];
                self.stream = streams.into_iter().find(|&stream| stream as u8 == tag)?;
            }
        }
        None
    }
}

/// Standard input as the host sends it.
pub fn escape_input(input: &[u8]) -> impl Iterator<Item = u8> {
    input.iter().flat_map(|&byte| core::iter::repeat_n(byte, 1 + usize::from(byte == ESCAPE)))
}

/// What the host's bytes meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A byte of its standard input.
    Byte(u8),
    /// There are no more.
    End,
}

/// Reads what the host sends.
#[derive(Default)]
pub struct InputDecoder {
    is_in_command: bool,
}

impl InputDecoder {
    /// Takes the next byte from the line.
    pub fn next(&mut self, byte: u8) -> Option<Input> {
        match (core::mem::take(&mut self.is_in_command), byte) {
            (false, ESCAPE) => {
                self.is_in_command = true;
                None
            }
            (true, EXIT) => Some(Input::End),
            _ => Some(Input::Byte(byte)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_input_can_pass_for_its_end() {
        let (input, mut decoder) = ([ESCAPE, EXIT, ESCAPE, ESCAPE], InputDecoder::default());
        let read = escape_input(&input).chain(END_OF_INPUT).filter_map(|byte| decoder.next(byte));
        assert!(read.eq(input.map(Input::Byte).into_iter().chain([Input::End])));
    }

    #[test]
    fn any_bytes_cut_anywhere_arrive_intact() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let mut line = [b"SeaBIOS\xff\xffgo", GREETING].concat();
            let mut sent = Vec::new();
            for _ in 0..random.usize(..40) {
                let stream = random.choice([Stream::Stdout, Stream::Stderr]).unwrap();
                let byte = random.choice([ESCAPE, EXIT, b'o', 0, b'\n']).unwrap();
                if sent.last().is_none_or(|&(last, _)| last != stream) {
                    line.extend(stream.command());
                }
                line.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == ESCAPE)));
                sent.push((stream, byte));
            }
            let status = random.choice([0, 2, ESCAPE]).unwrap();
            line.extend(exit_command(status));

            let (mut decoder, mut received, mut verdicts) = (Decoder::default(), vec![], vec![]);
            for mut piece in line.chunks(random.usize(1..9)) {
                while let Some(event) = decoder.next(&mut piece) {
                    match event {
                        Event::Text(to, bytes) => received.extend(bytes.iter().map(|&b| (to, b))),
                        Event::Exit(status) => verdicts.push(status),
                        Event::WantsInput => panic!("nothing asked for input"),
                    }
                }
            }
            assert_eq!((received, verdicts), (sent, vec![status]));
        }
    }
}
