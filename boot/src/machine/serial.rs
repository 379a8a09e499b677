//! The host's end of the serial line: the kernel's messages out, and standard input in.

use anyhow::{Context, Result, bail};
use gokern_abi::recording::Notice;
use gokern_abi::ring::Slot;
use gokern_abi::serial::{Decoder, END_OF_INPUT, Event, Stream, escape_input};
use std::io::{Read, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// How much of the firmware's and loader's output is kept, to explain a failed boot.
const CHATTER_KEPT: usize = 4096;

pub enum Message {
    Text(Stream, Vec<u8>),
    /// With the kernel's time.
    Notice(u64, Notice),
    Exit(u8),
}

/// How a wait on the line ended.
pub enum Heard {
    Bytes,
    Nothing,
    End,
}

pub struct Line {
    chunks: Receiver<Vec<u8>>,
    /// The other direction, until the program asks for input.
    input: Option<ChildStdin>,
    unread: Vec<u8>,
    decoder: Decoder,
    /// What came before the kernel started.
    chatter: Vec<u8>,
    /// Notices that have not been returned, the last perhaps in part.
    notices: Vec<u8>,
}

impl Line {
    pub fn new(input: ChildStdin, output: ChildStdout) -> Self {
        Self {
            chunks: read_in_background(output),
            input: Some(input),
            unread: Vec::new(),
            decoder: Decoder::default(),
            chatter: Vec::new(),
            notices: Vec::new(),
        }
    }

    pub fn has_kernel_started(&self) -> bool {
        self.decoder.was_greeted()
    }

    /// Waits for more for [`Self::next`] to return.
    pub fn listen(&mut self, patience: Duration) -> Heard {
        let chunk = match self.chunks.recv_timeout(patience) {
            Ok(chunk) => chunk,
            Err(RecvTimeoutError::Timeout) => return Heard::Nothing,
            Err(RecvTimeoutError::Disconnected) => return Heard::End,
        };
        if !self.has_kernel_started() {
            self.chatter.extend(&chunk);
            self.chatter.drain(..self.chatter.len().saturating_sub(CHATTER_KEPT));
        }
        self.unread.extend(chunk);
        Heard::Bytes
    }

    /// The next message that has arrived. It is an error if the loader has failed.
    pub fn next(&mut self) -> Result<Option<Message>> {
        loop {
            if let Some(slot) = self.notices.get(..size_of::<Slot>()) {
                let notice = Notice::decode(bytemuck::pod_read_unaligned(slot));
                let (time, notice) = notice.context("the kernel's notice is garbled")?;
                self.notices.drain(..size_of::<Slot>());
                return Ok(Some(Message::Notice(time, notice)));
            }
            let mut unread = &self.unread[..];
            let event = self.decoder.next(&mut unread);
            let (is_last, consumed) = (event.is_none(), self.unread.len() - unread.len());
            let mut message = None;
            match event {
                Some(Event::Text(Stream::Notices, bytes)) => self.notices.extend(bytes),
                Some(Event::Text(stream, text)) => {
                    message = Some(Message::Text(stream, text.into()))
                }
                Some(Event::Exit(status)) => message = Some(Message::Exit(status)),
                Some(Event::WantsInput) => self.input.take().into_iter().for_each(forward_stdin),
                None => self.check_loader()?,
            }
            self.unread.drain(..consumed);
            if message.is_some() || is_last {
                return Ok(message);
            }
        }
    }

    /// Sends the byte for which a kernel that awaits a debugger waits.
    pub fn release_main(&mut self) -> Result<()> {
        Ok(self.input.as_mut().context("the kernel waits too late")?.write_all(b"\n")?)
    }

    /// A loader that panics halts for ever, after saying why on the next line.
    fn check_loader(&self) -> Result<()> {
        if !self.has_kernel_started()
            && let Some((_, report)) =
                String::from_utf8_lossy(&self.chatter).split_once("panicked at")
            && let Some(reason) = report.split_inclusive('\n').nth(1)
            && reason.ends_with('\n')
        {
            bail!("the loader failed, perhaps for lack of memory: {}", reason.trim());
        }
        Ok(())
    }
}

fn read_in_background(mut serial: ChildStdout) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::sync_channel(1024);
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(len @ 1..) = serial.read(&mut buffer)
            && sender.send(buffer[..len].to_vec()).is_ok()
        {}
    });
    receiver
}

/// QEMU reads only what its UART has room for, so a full pipe holds the rest back.
/// The terminal keeps its own echo and editing, and is never changed.
fn forward_stdin(mut serial: ChildStdin) {
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(len @ 1..) = std::io::stdin().read(&mut buffer) {
            serial.write_all(&escape_input(&buffer[..len]).collect::<Vec<_>>())?;
        }
        serial.write_all(&END_OF_INPUT)
    });
}
