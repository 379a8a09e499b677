//! The live view: the scheduler's last seconds on the screen, and keys that change it.
//!
//! It runs in the first core's timer handler, in short steps, so it goes on while no
//! goroutine can.

mod controls;
mod history;
mod picture;
mod viewer;

use crate::machine::clock::{NEVER, Nanos};
use crate::machine::handler_lock::HandlerLock;
use crate::machine::input;
use crate::machine::text::clipped;
use crate::println;
use crate::sched::{processor, sysmon, trace};
use alloc::boxed::Box;
use controls::{MAILBOX, Mailbox, OWN_KEYS};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};
use picture::Text;
use viewer::Viewer;

static IS_OPEN: AtomicBool = AtomicBool::new(false);
static VIEWER: HandlerLock<Option<Box<Viewer>>> = HandlerLock::new(None);

/// Shows the scheduler at work, until it is dropped: a timeline of each P, the queues,
/// and wake-up latency. Without a screen, it prints a line each second.
///
/// It runs from the timer interrupt, so it goes on while every goroutine is stuck. So
/// do its keys: `a` switches asynchronous preemption, and `+` and `-` change the
/// threshold. It reads all input, and takes about a fifth of the first core.
///
/// ```
/// # use gokern::prelude::*;
/// let view = runtime::debug::LiveView::open("q  quit");
/// view.set_caption("One sleeper");
/// sleep(Duration::from_millis(20));
/// ```
#[derive(Debug)]
#[must_use]
pub struct LiveView(());

impl LiveView {
    /// Covers the screen. `help` is a line about the program's own keys.
    ///
    /// # Panics
    /// If a view is open already.
    #[track_caller]
    pub fn open(help: &str) -> Self {
        assert!(!IS_OPEN.swap(true, Acquire), "a live view is open already");
        println!("live: keys: {OWN_KEYS}    {help}");
        let viewer = Box::new(Viewer::new());
        MAILBOX.with(|mailbox| *mailbox = Mailbox { help: clipped(help), ..Mailbox::EMPTY });
        VIEWER.with(|none| *none = Some(viewer));
        trace::start();
        input::request();
        super::LIVE_TICK.get_or(|| tick);
        sysmon::observe(&processor::all()[0]);
        Self(())
    }

    /// Says what is going on, on the screen and on standard output.
    pub fn set_caption(&self, caption: &str) {
        let caption: Text = clipped(caption);
        MAILBOX.with(|mailbox| mailbox.caption = caption);
        println!("live: {caption}");
    }

    /// The oldest key that has not been taken, the view's own included. It never waits.
    pub fn key(&self) -> Option<char> {
        MAILBOX.with(|mailbox| mailbox.keys.pop_at(0)).map(char::from)
    }
}

impl Drop for LiveView {
    fn drop(&mut self) {
        trace::stop();
        drop(VIEWER.with(Option::take));
        IS_OPEN.store(false, Release);
    }
}

fn tick() -> Nanos {
    VIEWER.with(|viewer| viewer.as_deref_mut().map_or(NEVER, Viewer::tick))
}
