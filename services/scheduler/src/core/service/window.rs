//! A bound on one claimant's renders in the expanders' queue.
//!
//! Without it a large fleet's requests would wait there until they were asked again, and hold up all other jobs.

use std::collections::BTreeSet;

pub const RENDERS_AT_ONCE: usize = 1024;

/// By handle. A look at a placement leaves the window first, and comes back if it still waits for a render.
#[derive(Default)]
pub struct Window {
    asked: BTreeSet<String>,
    waiting: BTreeSet<String>,
}

impl Window {
    pub fn leave(&mut self, handle: &str) {
        self.asked.remove(handle);
        self.waiting.remove(handle);
    }

    pub fn stay(&mut self, handle: &str) {
        self.asked.insert(handle.into());
    }

    /// Whether the render may be asked for now.
    pub fn enter(&mut self, handle: &str) -> bool {
        let has_room = self.asked.len() < RENDERS_AT_ONCE;
        if has_room { &mut self.asked } else { &mut self.waiting }.insert(handle.into());
        has_room
    }

    /// Those that have waited and now fit, in whole requests.
    pub fn admit(&mut self, per_request: usize) -> Vec<String> {
        let room = RENDERS_AT_ONCE.saturating_sub(self.asked.len());
        std::iter::from_fn(|| self.waiting.pop_first()).take(room - room % per_request).collect()
    }
}
