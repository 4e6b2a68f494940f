//! Timestamps from tokio's clock, so that they follow paused time too.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::protocol::Timestamp;

/// Tells a session the time.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Timestamp,
    started: Instant,
}

impl Clock {
    /// A clock that shows `origin` now.
    pub fn showing(origin: Timestamp) -> Self {
        Self { origin, started: Instant::now() }
    }

    /// Starts at the system's time, but not before `earliest`, so that a log never runs backwards.
    pub(super) fn start(earliest: Timestamp) -> Self {
        Self::showing(earliest.max(SystemTime::now().into()))
    }

    /// The time that it shows.
    pub fn now(self) -> Timestamp {
        self.origin + self.started.elapsed()
    }

    pub(super) fn instant(self, at: Timestamp) -> Instant {
        // Not every system can count as far ahead as a timestamp can.
        self.started + at.since(self.origin).min(Duration::from_hours(24 * 365 * 30))
    }
}
