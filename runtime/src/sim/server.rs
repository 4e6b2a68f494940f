//! A server in virtual time: its slots, and the speed that its calls share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use super::speed::Sharing;

pub(super) struct Server {
    sharing: Sharing,
    slots: Semaphore,
    work: Mutex<Work>,
}

/// Every call in a slot gets on at the same pace, so one figure tracks them all, and only the call that is
/// nearest to its end needs a timer.
struct Work {
    /// The work that a call would have had done by `at`, had it been here from the start.
    done: Duration,
    at: Instant,
    /// By the value of `done` at which each ends, and then by arrival.
    calls: BTreeMap<(Duration, u64), Arc<Notify>>,
    arrivals: u64,
}

/// A call's place among those being worked on. It is given up however the call ends.
struct Place<'a>(&'a Server, (Duration, u64));

impl Server {
    pub(super) fn new(sharing: Sharing) -> Self {
        let slots = Semaphore::new(sharing.slots.map_or(Semaphore::MAX_PERMITS, |it| it as usize));
        let work =
            Work { done: Duration::ZERO, at: Instant::now(), calls: BTreeMap::new(), arrivals: 0 };
        Self { sharing, slots, work: Mutex::new(work) }
    }

    pub(super) async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }

    /// Returns when a call is done that would take this long alone.
    pub(super) async fn serve(&self, alone: Duration) {
        let bell = Arc::new(Notify::new());
        let place = self.look(|work| {
            work.arrivals += 1;
            let key = (work.done.saturating_add(alone), work.arrivals);
            work.calls.insert(key, bell.clone());
            Place(self, key)
        });
        loop {
            let (left, is_next) = self.look(|work| {
                let left = place.1.0.saturating_sub(work.done).as_secs_f64();
                let is_next = work.calls.first_key_value().is_some_and(|(key, _)| *key == place.1);
                // To the clock's own grain, which would otherwise round each call up.
                ((left * self.sharing.stretch(work.calls.len()) * 1e3).round() / 1e3, is_next)
            });
            if left == 0.0 {
                return;
            }
            tokio::select! {
                biased;
                () = bell.notified() => {}
                () = sleep(Duration::try_from_secs_f64(left).unwrap_or(Duration::MAX)), if is_next => {}
            }
        }
    }

    fn look<T>(&self, see: impl FnOnce(&mut Work) -> T) -> T {
        let (mut work, now) = (self.work.lock(), Instant::now());
        let passed = now - std::mem::replace(&mut work.at, now);
        work.done = work.done + passed.div_f64(self.sharing.stretch(work.calls.len()));
        see(&mut work)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.look(|work| {
            work.calls.remove(&self.1);
            work.calls.values().take(1).for_each(|next| next.notify_one());
        });
    }
}
