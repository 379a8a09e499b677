//! What arrives from the serial port and the keyboard, queued by their interrupts.
//!
//! While the queue is nearly full the serial port is left unread, which makes an
//! emulator hold the rest back.

mod keyboard;

use super::firmware::Firmware;
use super::handler_lock::HandlerLock;
use super::serial::{self, FIFO_SIZE, Receiver};
use super::{console, interrupts, program};
use crate::arch::apic;
use alloc::collections::VecDeque;
use gokern_abi::serial::{Input, InputDecoder, WANT_INPUT};
use keyboard::{Keyboard, QUIT};

const CAPACITY: usize = 4096;

/// One unit of input.
#[derive(Clone, Copy)]
pub enum Event {
    /// From a person, who needs an echo and may take it back.
    Typed(u8),
    /// From the host's standard input, to be taken as it is.
    Piped(u8),
    /// Nothing more will come.
    End,
}

/// The devices that input can come from.
#[derive(Clone, Copy)]
pub struct Sources {
    pub serial: bool,
    pub keyboard: bool,
}

struct Devices {
    port: Option<Receiver>,
    keyboard: Option<Keyboard>,
    /// Present if a host is on the port.
    decoder: Option<InputDecoder>,
    /// Never grows past [`CAPACITY`], so the handler does not allocate.
    queue: VecDeque<Event>,
    is_port_paused: bool,
    has_ended: bool,
}

static DEVICES: HandlerLock<Devices> = HandlerLock::new(Devices {
    port: None,
    keyboard: None,
    decoder: None,
    queue: VecDeque::new(),
    is_port_paused: false,
    has_ended: false,
});

/// Routes both devices to the first core, which is always a P.
pub fn init(firmware: &Firmware, port: Option<Receiver>) -> Sources {
    let route = |irq| interrupts::route(firmware.isa_wire(irq), apic::INPUT, 0).ok();
    let mut port = route(serial::IRQ).and(port);
    if let Some(port) = &mut port {
        port.listen();
    }
    let keyboard = route(keyboard::IRQ).and_then(|()| Keyboard::open());
    let sources = Sources { serial: port.is_some(), keyboard: keyboard.is_some() };
    let is_hosted = program::bundle().hosted;
    let devices = Devices {
        port,
        keyboard,
        decoder: is_hosted.then(InputDecoder::default),
        queue: VecDeque::with_capacity(CAPACITY),
        is_port_paused: false,
        has_ended: !sources.serial && (is_hosted || !sources.keyboard),
    };
    DEVICES.with(|empty| *empty = devices);
    sources
}

/// Asks the host, if there is one, to start sending its standard input.
pub fn request() {
    console::tell_host(&WANT_INPUT);
}

/// The handler for both devices. Returns whether there is something to [`take`].
pub fn on_interrupt() -> bool {
    DEVICES.with(|devices| {
        if let Some(key) = devices.keyboard.as_mut().and_then(Keyboard::receive)
            && devices.queue.len() < CAPACITY
        {
            devices.queue.push_back(Event::Typed(key));
        }
        devices.read_port();
        devices.has_ended || !devices.queue.is_empty()
    })
}

/// Whether a person has just typed Ctrl-\.
pub fn wants_quit() -> bool {
    let is_quit = |event: &Event| matches!(event, Event::Typed(QUIT));
    DEVICES.with(|devices| devices.queue.iter().rev().take(FIFO_SIZE + 1).any(is_quit))
}

/// The oldest event, or `None` if the caller must wait for an interrupt.
pub fn take() -> Option<Event> {
    DEVICES.with(|devices| {
        if devices.is_port_paused && devices.queue.len() <= CAPACITY / 2 {
            devices.is_port_paused = false;
            if let Some(port) = &mut devices.port {
                port.listen();
            }
        }
        devices.queue.pop_front().or(devices.has_ended.then_some(Event::End))
    })
}

impl Devices {
    /// Reads one FIFO's worth at most. The interrupt is an edge, so it is switched
    /// off and on again: then whatever is left raises another.
    fn read_port(&mut self) {
        let Some(port) = &mut self.port else { return };
        port.stop_listening();
        self.is_port_paused = self.queue.len() + FIFO_SIZE > CAPACITY;
        if self.is_port_paused {
            return;
        }
        for byte in core::iter::from_fn(|| port.receive()).take(FIFO_SIZE) {
            match self.decoder.as_mut().map(|decoder| decoder.next(byte)) {
                None => self.queue.push_back(Event::Typed(byte)),
                Some(Some(Input::Byte(byte))) => self.queue.push_back(Event::Piped(byte)),
                Some(Some(Input::End)) => self.has_ended = true,
                Some(None) => {}
            }
        }
        port.listen();
    }
}
