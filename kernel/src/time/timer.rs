//! Timers and tickers, with the rules of Go 1.23: once `stop` or `reset` returns,
//! no earlier value can be received.

use super::{Duration, Instant};
use crate::channel::Receiver;
use crate::channel::shared::{Channel, Feeder};
use crate::cpu::{Lazy, PreemptOff};
use crate::machine::clock::{self, Nanos};
use crate::sched::alarm::{Alarm, Ring};
use crate::sched::spawn::Builder;
use crate::sync::Mutex;
use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use core::fmt;
use core::panic::Location;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// Sends the time on a channel that holds one value.
struct Tick {
    channel: Weak<Channel<Instant>>,
    /// Zero for a timer.
    period: AtomicU64,
}

impl Ring for Tick {
    fn ring(alarm: Arc<Alarm<Self>>, due: Nanos, _: &PreemptOff) {
        // A tick that finds the last still unread is dropped.
        if let Some(channel) = alarm.channel.upgrade() {
            _ = channel.try_send(Instant::at(due));
        }
    }

    /// The next beat that is still to come.
    fn again(&self, due: Nanos) -> Option<Nanos> {
        let period = self.period.load(Relaxed);
        let missed = clock::now().saturating_sub(due).checked_div(period)?;
        Some((Instant::at(due + missed * period) + Duration::from_nanos(period)).deadline())
    }

    fn can_wake(&self) -> bool {
        self.channel.upgrade().is_some_and(|channel| channel.has_waiting_receivers())
    }
}

impl Feeder for Arc<Alarm<Tick>> {
    fn catch_up(&self) {
        Alarm::catch_up(self);
    }

    fn on_receiver_gone(&self, left: usize) {
        if left == 0 {
            self.hold().cancel();
        }
    }
}

/// A channel and the alarm that feeds it, which runs while any receiver exists.
struct Ticking {
    alarm: Arc<Alarm<Tick>>,
    receiver: Receiver<Instant>,
}

impl Ticking {
    fn new(first: Instant, period: Duration) -> Self {
        let receiver = Receiver::unfed(1);
        let channel = Arc::downgrade(receiver.channel());
        let alarm = Alarm::new(Tick { channel, period: AtomicU64::new(clock::after(0, period)) });
        receiver.set_feeder(Box::new(alarm.clone()));
        alarm.hold().set(first.deadline());
        Self { alarm, receiver }
    }

    /// Stops it, or restarts it. Returns whether a value was still to be received.
    fn change(&self, first: Option<Instant>, period: Duration) -> bool {
        let mut alarm = self.alarm.hold();
        let was_pending = alarm.cancel() | self.receiver.channel().take_buffered().is_some();
        self.alarm.period.store(clock::after(0, period), Relaxed);
        if let Some(first) = first {
            alarm.set(first.deadline());
        }
        was_pending
    }
}

/// Starts a goroutine.
struct Call {
    function: Mutex<Box<dyn FnMut() + Send>>,
    created_at: &'static Location<'static>,
}

impl Ring for Call {
    fn ring(alarm: Arc<Alarm<Self>>, _: Nanos, _: &PreemptOff) {
        Builder::new().spawned_at(alarm.created_at).go_detached(move || alarm.function.lock()());
    }
}

/// A single event in the future: a value on its channel, or a call from [`after_func`].
///
/// ```
/// # use gokern::prelude::*;
/// let timer = time::Timer::new(Duration::from_secs(60));
/// assert!(timer.reset(Duration::from_millis(1)));
/// timer.channel().recv().unwrap();
/// assert!(!timer.stop());
/// ```
pub struct Timer(Event);

enum Event {
    Send(Ticking),
    Call(Arc<Alarm<Call>>),
}

impl Timer {
    /// A timer that sends the time after `delay`. It stops, and its memory is freed,
    /// once it and any clones of its channel are dropped.
    pub fn new(delay: Duration) -> Self {
        Self(Event::Send(Ticking::new(Instant::now() + delay, Duration::ZERO)))
    }

    /// Where the time arrives. It never closes, and for [`after_func`] stays empty.
    pub fn channel(&self) -> &Receiver<Instant> {
        static SILENT: Lazy<Receiver<Instant>> = Lazy::new();
        match &self.0 {
            Event::Send(ticking) => &ticking.receiver,
            Event::Call(_) => SILENT.get_or(|| Receiver::unfed(0)),
        }
    }

    /// Stops it. Returns whether that kept a value from being received, or the
    /// function from starting.
    pub fn stop(&self) -> bool {
        self.change(None)
    }

    /// Does what [`Self::stop`] does, then has it fire after `delay`.
    pub fn reset(&self, delay: Duration) -> bool {
        self.change(Some(Instant::now() + delay))
    }

    fn change(&self, deadline: Option<Instant>) -> bool {
        match &self.0 {
            Event::Send(ticking) => ticking.change(deadline, Duration::ZERO),
            Event::Call(alarm) => {
                let mut alarm = alarm.hold();
                let was_set = alarm.cancel();
                if let Some(deadline) = deadline {
                    alarm.set(deadline.deadline());
                }
                was_set
            }
        }
    }
}

/// A channel on which the time arrives after `delay`.
pub fn after(delay: Duration) -> Receiver<Instant> {
    Ticking::new(Instant::now() + delay, Duration::ZERO).receiver
}

/// Calls `function` in a goroutine of its own after `delay`, whether or not the
/// timer is kept. After a `reset` it is called again, once any earlier call has returned.
#[track_caller]
pub fn after_func(delay: Duration, function: impl FnMut() + Send + 'static) -> Timer {
    let alarm = Alarm::new(Call {
        function: Mutex::new(Box::new(function)),
        created_at: Location::caller(),
    });
    let timer = Timer(Event::Call(alarm));
    timer.reset(delay);
    timer
}

/// Sends the time on a steady beat. Ticks that a slow reader misses are dropped.
pub struct Ticker(Ticking);

impl Ticker {
    /// A ticker that runs until it is stopped, or it and any clones of its channel are dropped.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn new(period: Duration) -> Self {
        Self(Ticking::new(Self::first_tick(period), period))
    }

    /// Where the ticks arrive. It never closes.
    pub fn channel(&self) -> &Receiver<Instant> {
        &self.0.receiver
    }

    /// Stops the ticks, and discards one that is unread.
    pub fn stop(&self) {
        self.0.change(None, Duration::ZERO);
    }

    /// Starts again from now, with a new period.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn reset(&self, period: Duration) {
        self.0.change(Some(Self::first_tick(period)), period);
    }

    #[track_caller]
    fn first_tick(period: Duration) -> Instant {
        assert!(!period.is_zero(), "a Ticker's period must not be zero");
        Instant::now() + period
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}

impl fmt::Debug for Ticker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticker").finish_non_exhaustive()
    }
}
