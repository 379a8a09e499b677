//! Connections that have ended, remembered in case our last acknowledgement was lost.
//!
//! smoltcp's own TIME-WAIT keeps a socket's buffers, and ends by clearing what is unread.

use super::packet::Flow;
use crate::collections::HashMap;
use alloc::collections::VecDeque;
use smoltcp::time::{Duration, Instant};

const LIFETIME: Duration = Duration::from_secs(10);
/// Past this many, the oldest are forgotten early.
const LIMIT: usize = 4096;

#[derive(Default)]
pub struct TimeWait {
    expiries: HashMap<Flow, Instant>,
    oldest_first: VecDeque<(Flow, Instant)>,
}

impl TimeWait {
    pub fn remember(&mut self, flow: Flow, now: Instant) {
        let is_full = self.oldest_first.len() == LIMIT;
        // The flow may have been used, and remembered, again.
        if let Some((oldest, expiry)) = self.oldest_first.pop_front_if(|it| is_full || it.1 <= now)
            && self.expiries.get(&oldest) == Some(&expiry)
        {
            self.expiries.remove(&oldest);
        }
        self.expiries.insert(flow, now + LIFETIME);
        self.oldest_first.push_back((flow, now + LIFETIME));
    }

    pub fn holds(&self, flow: &Flow, now: Instant) -> bool {
        self.expiries.get(flow).is_some_and(|&expiry| now < expiry)
    }
}
