//! The first serial port. Its two directions use different registers, so each has
//! an owner of its own, and neither waits for the other.

use uart_16550::backend::PioBackend;
use uart_16550::spec::registers::{FifoTriggerLevel, IER, LSR};
use uart_16550::{BaudRate, Config, Uart16550};

const COM1: u16 = 0x3f8;
pub const IRQ: u8 = 4;
pub const FIFO_SIZE: usize = 16;

/// A UART that is busy for this many polls is stuck. A poll takes a microsecond or
/// so, and a full FIFO 1.4 ms. Polls are counted since the clock starts later.
const PATIENCE: u32 = 1 << 19;

pub struct Transmitter {
    uart: Uart16550<PioBackend>,
    /// Polls since it last took a byte.
    refusals: u32,
}

pub struct Receiver(Uart16550<PioBackend>);

/// Sets the port to 115200 8N1. Returns `None` if it is missing or stuck.
///
/// # Safety
/// Called once.
pub unsafe fn open() -> Option<(Transmitter, Receiver)> {
    // SAFETY: COM1 is a 16550 or nothing. After `init`, one handle only sends, and
    // the other only receives and switches that direction's interrupt.
    let [mut uart, receiver] = [(); 2].map(|()| unsafe { Uart16550::new_port(COM1) }.unwrap());
    // `init` would wait for this without a limit.
    let is_working =
        uart.check_present() && (0..PATIENCE).any(|_| uart.lsr().contains(LSR::TRANSMITTER_EMPTY));
    let config = Config {
        baud_rate: BaudRate::Baud115200,
        fifo_trigger_level: Some(FifoTriggerLevel::Eight),
        ..Config::DEFAULT
    };
    (is_working && uart.init(config).is_ok())
        .then_some((Transmitter { uart, refusals: 0 }, Receiver(receiver)))
}

impl Transmitter {
    /// Sends what the UART has room for, and returns how much. It never waits.
    pub fn send(&mut self, bytes: &[u8]) -> usize {
        let sent = self.uart.send_bytes(bytes);
        self.refusals = if sent == 0 { self.refusals.saturating_add(1) } else { 0 };
        sent
    }

    /// Whether it has refused for too long. It recovers by taking a byte.
    pub fn is_stuck(&self) -> bool {
        self.refusals > PATIENCE
    }
}

impl Receiver {
    pub fn receive(&mut self) -> Option<u8> {
        self.0.try_receive_byte().ok()
    }

    /// Interrupts when there is a byte, even one that came earlier.
    pub fn listen(&mut self) {
        self.0.enable_interrupts(IER::DATA_READY);
    }

    pub fn stop_listening(&mut self) {
        self.0.disable_interrupts(IER::DATA_READY);
    }
}
