//! The one network: its lock, the goroutine that feeds it, and how calls wait on it.
//!
//! A call does its own work under the lock, sending included. The goroutine takes frames
//! in and runs timers. It is urgent, so that neither waits behind a busy program, and the
//! lock is a `Mutex`, so that its holder stays preemptible and inherits that urgency.

use super::bell::Bell;
use super::cards::{self, Card, MAX_FRAME};
use super::patience::{Patience, TIMED_OUT};
use super::stack::{NO_ADDRESS, Settings, Stack};
use super::turns::Turns;
use crate::hw::Irq;
use crate::io::{Error, ErrorKind, Result};
use crate::machine::clock::{self, Nanos};
use crate::sync::{Mutex, MutexGuard};
use crate::time::{Duration, Instant, sleep};
use crate::{Builder, eprintln, runtime, yield_now};
use alloc::boxed::Box;
use core::mem::take;
use core::net::Ipv4Addr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use smoltcp::wire::EthernetAddress;
use spin::Once;

const DHCP_PATIENCE: Duration = Duration::from_secs(30);
/// How long the end of the program waits for any more of what it wrote to arrive.
const LINGER: Duration = Duration::from_secs(30);

static NETWORK: Once<Network> = Once::new();
static STARTING: Mutex<()> = Mutex::new(());

pub struct Network {
    stack: Mutex<Stack>,
    /// How long the lock has been held in all. It changes under the lock.
    time_locked: AtomicU64,
    irq: Irq,
}

/// Runs the network on a card of the program's own, whose interrupt is `irq`.
///
/// # Errors
/// If the network has started already, or the card's address or a setting is not valid.
pub fn attach(card: impl Card, irq: Irq) -> Result<()> {
    let _turn = STARTING.lock();
    if NETWORK.is_completed() {
        return Err(Error::new(ErrorKind::AlreadyExists, "the network has a card already"));
    } else if !EthernetAddress(card.address()).is_unicast() {
        return Err(Error::new(ErrorKind::InvalidInput, "the card's address is a group's"));
    }
    Network::start(Settings::read()?, (Box::new(card), irq));
    Ok(())
}

/// This machine's address. It waits up to 30 s for DHCP.
pub fn address() -> Result<Ipv4Addr> {
    Network::get()?.address(&Patience::default())
}

/// How many TCP connections there are, with those that are still opening or closing.
pub fn connections() -> usize {
    NETWORK.get().map_or(0, |network| network.with(|stack| stack.tcp.count()))
}

/// Refuses new TCP connections while there are `limit`. The default is one for each
/// 128 KiB of memory.
pub fn set_connection_limit(limit: usize) -> Result<()> {
    Network::get()?.with(|stack| stack.tcp.limit = limit);
    Ok(())
}

impl Network {
    fn get() -> Result<&'static Self> {
        if let Some(network) = NETWORK.get() {
            return Ok(network);
        }
        let _turn = STARTING.lock();
        NETWORK.get().map_or_else(|| Ok(Self::start(Settings::read()?, cards::start_first()?)), Ok)
    }

    /// The network, once it has an address.
    pub fn ready(patience: &Patience) -> Result<&'static Self> {
        let network = Self::get()?;
        network.address(patience).and(Ok(network))
    }

    fn start(settings: Settings, (card, irq): (Box<dyn Card>, Irq)) -> &'static Self {
        let stack = Mutex::new(Stack::new(card, &irq, settings));
        let network = NETWORK.call_once(|| Self { stack, time_locked: AtomicU64::new(0), irq });
        Builder::new().name("net").urgent().go_detached(|| network.serve());
        crate::sched::load::OWN_GOROUTINES.fetch_add(1, SeqCst);
        runtime::BEFORE_EXIT.call_once(|| || NETWORK.wait().linger());
        network
    }

    fn serve(&self) {
        let (mut frame, mut turns) = (Box::new([0; MAX_FRAME]), Turns::new(&self.time_locked));
        loop {
            let (mut stack, start) = self.lock();
            stack.host.link.end_turn();
            let has_more = stack.poll(&mut frame);
            let woken = stack.host.bells.len();
            if woken != 0 && turns.are_on(start) {
                stack.host.link.begin_turn(woken);
                if !turns.give(start, || self.unlock(stack, start)) {
                    // No alarm bounds what urgent goroutines do, so their answers must not wait.
                    self.with(|stack| stack.host.link.end_turn());
                    yield_now();
                }
                continue;
            }
            self.unlock(stack, start);
            if has_more {
                // Under a flood, other urgent goroutines get their turns, and the budget counts.
                yield_now();
            } else {
                self.irq.wait_in_background();
            }
        }
    }

    fn linger(&self) {
        // Never unlocked, so the status is that of the first to exit.
        static EXITING: Mutex<()> = Mutex::new(());
        core::mem::forget(EXITING.lock());
        // The link comes second, since what leaves a socket goes there.
        let is_delivered = self.pay_off(Stack::note_debt, Stack::debt)
            && self.pay_off(|stack| stack.host.link.note_debt(), |stack| stack.host.link.debt());
        if !is_delivered {
            eprintln!("gokern: exiting with data not yet delivered: none was taken for {LINGER:?}");
        }
    }

    /// Calls `note` once, and waits for as long as `debt` keeps falling. Returns whether
    /// none is left.
    fn pay_off(&self, note: fn(&mut Stack), debt: fn(&mut Stack) -> usize) -> bool {
        let (mut note, mut least, mut since) = (Some(note), usize::MAX, Instant::now());
        while since.elapsed() < LINGER {
            // The caller may be a card's driver, which holds the lock.
            if let Some(mut stack) = self.stack.try_lock() {
                if let Some(note) = note.take() {
                    note(&mut stack);
                }
                match debt(&mut stack) {
                    0 => return true,
                    left if left < least => (least, since) = (left, Instant::now()),
                    _ => {}
                }
            }
            sleep(Duration::from_millis(1));
        }
        false
    }

    fn address(&self, patience: &Patience) -> Result<Ipv4Addr> {
        let ready = self.with(|stack| stack.addressing.ready.clone());
        let patience = Patience { timeout: Some(DHCP_PATIENCE), ..patience.clone() };
        let address = self.block(&ready, &patience, |stack| stack.host.address().map(Ok));
        address.map_err(|error| if error == TIMED_OUT { NO_ADDRESS } else { error })
    }

    /// Calls `work` under the lock, and then sets going what it began.
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut Stack) -> T) -> T {
        let (mut stack, start) = self.lock();
        let result = work(&mut stack);
        self.unlock(stack, start);
        result
    }

    /// Returns the time too.
    #[inline]
    fn lock(&self) -> (MutexGuard<'_, Stack>, Nanos) {
        let (mut stack, now) = (self.stack.lock(), clock::now());
        stack.begin(now);
        (stack, now)
    }

    fn unlock(&self, mut stack: MutexGuard<'_, Stack>, start: Nanos) {
        let has_looped = stack.end();
        let held = clock::now().saturating_sub(start);
        self.time_locked.store(self.time_locked.load(Relaxed) + held, Relaxed);
        let bells = (!stack.host.bells.is_empty()).then(|| take(&mut stack.host.bells));
        drop(stack);
        bells.iter().flatten().for_each(|bell| bell.ring());
        if has_looped {
            self.irq.raise();
        }
    }

    /// Calls `attempt` until it has a result, sleeping on `bell` in between.
    #[inline]
    pub fn block<T>(
        &self,
        bell: &Bell,
        patience: &Patience,
        mut attempt: impl FnMut(&mut Stack) -> Option<Result<T>>,
    ) -> Result<T> {
        let mut deadline = None;
        let result = loop {
            if let Err(error) = patience.check() {
                break Err(error);
            }
            let excuse = || match deadline {
                _ if patience.is_nonblocking => {
                    Some(Error::new(ErrorKind::WouldBlock, "not ready"))
                }
                Some(deadline) if Instant::now() >= deadline => Some(TIMED_OUT),
                _ => None,
            };
            let outcome = self.with(|stack| {
                let outcome = attempt(stack).or_else(|| excuse().map(Err));
                if outcome.is_none() {
                    bell.enlist();
                }
                outcome
            });
            if let Some(result) = outcome {
                break result;
            }
            deadline = deadline.or_else(|| Some(Instant::now() + patience.timeout?));
            bell.sleep(patience.context.as_ref(), deadline);
        };
        // What woke this goroutine may hold for the next one too.
        bell.ring();
        result
    }
}
