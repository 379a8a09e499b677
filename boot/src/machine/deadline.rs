//! When to ask the kernel for its goroutines, and when to stop waiting for them.
//!
//! A timeout and Ctrl-\ both ask, by NMI. The kernel lets an NMI pass at a bad moment,
//! so the host repeats it until the kernel answers.

use std::time::{Duration, Instant};

/// How often the deadline is looked at, and an NMI repeated.
pub const TICK: Duration = Duration::from_millis(20);

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
const TIME_TO_DUMP: Duration = Duration::from_secs(120);

pub struct Deadline {
    timeout: Option<Duration>,
    timed_from: Instant,
    quit: Option<Quit>,
}

/// A request that the kernel print its goroutines and end.
struct Quit {
    is_timeout: bool,
    give_up_at: Instant,
    /// `None` once the kernel has answered.
    next_nmi: Option<Instant>,
}

#[must_use]
pub enum Action {
    Wait,
    SendNmi,
    GiveUp,
}

impl Deadline {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, timed_from: Instant::now(), quit: None }
    }

    /// Allows `timeout` from now.
    pub fn restart(&mut self, timeout: Duration) {
        (self.timeout, self.timed_from) = (Some(timeout), Instant::now());
    }

    /// Whether the time is up, even if [`Self::check`] has yet to see it.
    pub fn has_passed(&self) -> bool {
        self.timeout.is_some_and(|timeout| self.timed_from.elapsed() >= timeout)
    }

    pub fn has_timed_out(&self) -> bool {
        self.quit.as_ref().is_some_and(|quit| quit.is_timeout)
    }

    /// The kernel has taken the NMI.
    pub fn on_answer(&mut self) {
        if let Some(quit) = &mut self.quit {
            (quit.next_nmi, quit.give_up_at) = (None, Instant::now() + TIME_TO_DUMP);
        }
    }

    pub fn check(&mut self, wants_dump: bool, has_kernel_started: bool) -> Action {
        let now = Instant::now();
        let is_timeout = self.has_passed();
        let request = Quit { is_timeout, give_up_at: now + TIME_TO_ANSWER, next_nmi: Some(now) };
        let quit = match &mut self.quit {
            None if !is_timeout && !wants_dump => return Action::Wait,
            quit => quit.get_or_insert(request),
        };
        if now >= quit.give_up_at || (quit.is_timeout && !has_kernel_started) {
            Action::GiveUp
        } else if has_kernel_started && quit.next_nmi.is_some_and(|due| due <= now) {
            quit.next_nmi = Some(now + TICK);
            Action::SendNmi
        } else {
            Action::Wait
        }
    }
}
