//! Choosing among cases. Only one channel is ever locked at a time.
//!
//! A case is drawn at random from those whose channels may be ready. If none is, the
//! goroutine joins each queue in turn and parks. Should one look ready on the way, it
//! calls the selection off and starts again.

use super::cases::{Case, Listed};
use crate::cpu::PreemptOff;
use crate::instant::Instant;
use crate::sched::choice::Choice;
use crate::sched::goroutine::WaitReason;
use crate::sched::processor::Local;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// How long to wait for a case.
#[derive(Clone, Copy)]
pub enum Patience {
    /// Not at all.
    None,
    /// Up to a deadline.
    Until(Instant),
    /// For as long as it takes.
    Endless,
}

/// A place in a list of cases.
pub trait Entry {
    fn hint(&self) -> &AtomicBool;

    /// `None` if it is switched off.
    fn case(&mut self) -> Option<&mut dyn Case>;
}

impl Entry for Listed<'_> {
    #[inline]
    fn hint(&self) -> &AtomicBool {
        self.hint
    }

    #[inline]
    fn case(&mut self) -> Option<&mut dyn Case> {
        Some(&mut **self.case.as_mut()?)
    }
}

/// `select!`'s way in. It names its list's type, so that no other crate's [`Entry`] is trusted.
#[inline]
pub fn select_among<const COUNT: usize>(mut cases: [Listed<'_>; COUNT], patience: Patience) {
    select(&mut cases, patience);
}

/// Has one case take effect, unless patience runs out, and returns its position.
#[inline]
pub fn select(entries: &mut [impl Entry], patience: Patience) -> Option<usize> {
    poll_hinted(entries).or_else(|| select_slowly(entries, patience))
}

/// A failed poll clears its hint, so each ready case is as likely to be the one.
#[inline]
fn poll_hinted(entries: &mut [impl Entry]) -> Option<usize> {
    for _ in 0..entries.len() {
        let position = draw(entries)?;
        if entries[position].case()?.poll().is_ok() {
            return Some(position);
        }
    }
    None
}

/// A position whose hint is set, drawn uniformly.
#[inline]
fn draw(entries: &[impl Entry]) -> Option<usize> {
    let is_hinted = |&position: &usize| entries[position].hint().load(Relaxed);
    let mut hinted = (0..entries.len()).filter(is_hinted);
    let first = hinted.next()?;
    // Most often there is no choice.
    if hinted.next().is_none() {
        return Some(first);
    }
    let random = Local::of(&PreemptOff::enter()).random();
    // A guess saves looking at them all. The low half of the product is random still.
    let (random, guess) = random.carrying_mul(entries.len() as u64, 0);
    Some(guess as usize).filter(is_hinted).or_else(|| {
        let mut hinted = (0..entries.len()).filter(is_hinted);
        let (_, rank) = random.carrying_mul(hinted.clone().count() as u64, 0);
        hinted.nth(rank as usize)
    })
}

/// Polls every case. If none is ready, returns the sum of their chances.
fn poll_all(entries: &mut [impl Entry]) -> Result<usize, usize> {
    let mut chances = 0_usize;
    for (position, entry) in entries.iter_mut().enumerate() {
        match entry.case().map_or(Err(0), Case::poll) {
            Ok(()) => return Ok(position),
            Err(own) => chances = chances.wrapping_add(own),
        }
    }
    Err(chances)
}

#[inline(never)]
fn select_slowly(entries: &mut [impl Entry], patience: Patience) -> Option<usize> {
    loop {
        let deadline = match patience {
            Patience::Endless => None,
            Patience::Until(deadline) if Instant::now() < deadline => Some(deadline),
            _ => return poll_until_sure(entries),
        };
        let chosen = wait(entries, deadline)
            .or_else(|| poll_hinted(entries))
            .or_else(|| poll_all(entries).ok());
        if chosen.is_some() {
            return chosen;
        }
    }
}

/// Two rounds with the same chances prove a moment at which no case was ready.
fn poll_until_sure(entries: &mut [impl Entry]) -> Option<usize> {
    entries.iter_mut().filter_map(Entry::case).for_each(|case| case.catch_up());
    let mut polled = poll_hinted(entries).map_or_else(|| poll_all(entries), Ok);
    // One case has no other to be ready while it is not.
    while let (Err(chances), 2..) = (polled, entries.len()) {
        polled = poll_all(entries);
        if polled == Err(chances) {
            break;
        }
    }
    polled.ok()
}

/// Returns `None` at the deadline, if a case looks ready, or if a partner backs out.
fn wait(entries: &mut [impl Entry], deadline: Option<Instant>) -> Option<usize> {
    let is_empty = entries.iter_mut().all(|entry| entry.case().is_none());
    let reason = if is_empty { WaitReason::EmptySelect } else { WaitReason::Select };
    let choice = Choice::new();
    // SAFETY: `choice` outlives the withdrawals, nothing here unwinds, and they
    // follow either our own claim or the end of the wait.
    unsafe {
        let all_registered = entries
            .iter_mut()
            .filter_map(Entry::case)
            .all(|case| case.register(choice.selection()));
        if all_registered || !choice.selection().claim() {
            choice.wait(reason, deadline.map(Instant::deadline));
        }
        let mut winner = None;
        for (position, entry) in entries.iter_mut().enumerate() {
            if entry.case().is_some_and(|case| case.withdraw()) {
                winner = Some(position);
            }
        }
        winner
    }
}
