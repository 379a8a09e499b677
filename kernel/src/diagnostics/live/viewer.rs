//! Sharing the first core's time between the view and the goroutines.

use super::controls::{self, MAILBOX, OWN_KEYS, say, settings};
use super::history::{COLUMN, History};
use super::picture::{Picture, Texts};
use crate::machine::clock::{self, MICROSECOND, MILLISECOND, Nanos, SECOND};
use crate::machine::console::canvas::Canvas;
use crate::machine::text::clipped;
use crate::sched::{load, trace};
use core::fmt::{self, Display};

/// Events for each P.
const CAPACITY: usize = 1 << 13;

const FRAME: Nanos = 40 * MILLISECOND;
/// A step starts no more rows after this long.
const STEP: Nanos = 15 * MICROSECOND;
/// After each step, the core has this many times as long for its goroutines, up to [`POLL`].
const REST: u64 = 4;
/// Between frames, events and keys are read this often.
const POLL: Nanos = MILLISECOND;

pub struct Viewer {
    history: History,
    picture: Option<Picture>,
    next_step: Nanos,
    next_frame: Nanos,
    /// The worst wake-up of the last whole second, and when the next ends.
    worst_latency: Nanos,
    next_second: Nanos,
}

impl Viewer {
    /// Covers the screen, if there is one.
    pub fn new() -> Self {
        let picture = Canvas::cover().map(Picture::new);
        let columns = picture.as_ref().map_or(0, |picture| picture.timeline().len());
        let (recorders, now) = (trace::recorders(CAPACITY), clock::now());
        Self {
            // A frame's oldest columns must last while it is drawn.
            history: History::new(recorders, columns + (SECOND / COLUMN) as usize, now),
            picture,
            next_step: now,
            next_frame: now,
            worst_latency: 0,
            next_second: now + SECOND,
        }
    }

    /// Takes a step if one is due, and returns when the next is.
    pub fn tick(&mut self) -> Nanos {
        let started = clock::now();
        if self.next_step <= started {
            let (is_drawing, now) = (self.step(started), clock::now());
            self.next_step =
                now + if is_drawing { ((now - started) * REST).min(POLL) } else { POLL };
        }
        self.next_step
    }

    /// Returns whether a frame is unfinished.
    fn step(&mut self, now: Nanos) -> bool {
        controls::read_key();
        self.history.advance(now);
        if now >= self.next_second {
            self.worst_latency = core::mem::take(&mut self.history.worst_latency);
            self.next_second = now + SECOND;
            if self.picture.is_none() {
                say(format_args!("{}; {}", settings(), self.counts()));
            }
        }
        let starts_frame =
            now >= self.next_frame && self.picture.as_ref().is_some_and(Picture::is_drawn);
        let texts = starts_frame.then(|| self.texts());
        let Some(picture) = &mut self.picture else { return false };
        if let Some(texts) = texts {
            self.next_frame = now + FRAME;
            picture.begin_frame(now, texts);
        }
        let deadline = clock::now() + STEP;
        while !picture.is_drawn() && clock::now() < deadline {
            picture.draw_some(&self.history);
        }
        !picture.is_drawn()
    }

    fn texts(&self) -> Texts {
        let (caption, help) = MAILBOX.with(|mailbox| (mailbox.caption, mailbox.help));
        let title = clipped(format_args!("gokern live: {}", settings()));
        [title, clipped(self.counts()), caption, clipped(OWN_KEYS), help]
    }

    fn counts(&self) -> impl Display {
        fmt::from_fn(|f| {
            let stats = load::stats();
            write!(
                f,
                "{} goroutines, {} prologue stops, {} async, {} pauses, worst wake-up {} µs",
                load::num_goroutine(),
                stats.prologue_preemptions,
                stats.async_preemptions,
                stats.pauses,
                self.worst_latency / MICROSECOND,
            )?;
            match load::overdue(clock::now()) {
                overdue @ SECOND.. => write!(f, ", STUCK for {} s", overdue / SECOND)?,
                _ if self.history.lost != 0 => write!(f, ", {} events lost", self.history.lost)?,
                _ => {}
            }
            Ok(())
        })
    }
}
