//! The sessions that were opened by id, which the runtime holds until they have rested for a while.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use deputize_actors::actor::Rest;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};

use crate::runtime::hosting::Hosting;
use crate::{Session, SessionId};

#[derive(Debug)]
pub(crate) struct Opened {
    /// `None` if there is no journal for a session to come back from.
    evict_after: Option<Duration>,
    hosting: Option<Hosting>,
    /// Each has an entry only while some task holds or waits for it.
    keys: DashMap<SessionId, Arc<Mutex<()>>>,
    kept: DashMap<SessionId, Kept>,
}

#[derive(Debug)]
struct Kept {
    session: super::WeakSession,
    at: Instant,
}

/// The sole right, in this runtime, to open or evict one id.
pub(crate) struct Key {
    guard: Option<OwnedMutexGuard<()>>,
    opened: Arc<Opened>,
    id: SessionId,
}

impl Drop for Key {
    fn drop(&mut self) {
        self.guard = None;
        self.opened.keys.remove_if(&self.id, |_, lock| Arc::strong_count(lock) == 1);
    }
}

impl Opened {
    pub(crate) fn new(evict_after: Option<Duration>, hosting: Option<Hosting>) -> Self {
        Self { evict_after, hosting, keys: DashMap::new(), kept: DashMap::new() }
    }

    pub(crate) async fn lock(self: &Arc<Self>, id: &SessionId) -> Key {
        let mut key = Key { guard: None, opened: self.clone(), id: id.clone() };
        let lock = self.keys.entry(id.clone()).or_default().clone();
        key.guard = Some(lock.lock_owned().await);
        key
    }

    /// Notes that a session is wanted now, and holds it from here on.
    pub(crate) fn keep(self: &Arc<Self>, _: &Key, session: &Session) {
        let kept = Kept { session: session.downgrade(), at: Instant::now() };
        let before = self.kept.insert(session.id().clone(), kept);
        if !before.is_some_and(|it| it.session.is(session)) {
            tokio::spawn(self.clone().hold(session.clone()));
        }
    }

    async fn hold(self: Arc<Self>, session: Session) {
        // With the key, or a session that is opened meanwhile could lose its new heartbeat, or find its old one.
        let evicted = tokio::select! {
            biased;
            key = self.evict_at_rest(&session) => key,
            () = session.handle().stopped() => None,
        };
        session.handle().stopped().await;
        let _key = match evicted {
            Some(key) => key,
            None => self.lock(session.id()).await,
        };
        self.kept.remove_if(session.id(), |_, kept| kept.session.is(&session));
        if let Some(hosting) = &self.hosting {
            // If this fails, the heartbeat lapses by itself.
            let _ = hosting.release(session.id()).await;
        }
    }

    async fn evict_at_rest(self: &Arc<Self>, session: &Session) -> Option<Key> {
        let rest = self.evict_after?;
        let (mut committed, mut still_since) = (session.handle().committed(), Instant::now());
        loop {
            tokio::select! {
                biased;
                Ok(()) = committed.changed() => still_since = Instant::now(),
                () = sleep_until(still_since + rest) => {
                    let key = self.lock(session.id()).await;
                    let opened_at = self.kept.get(session.id()).map_or(still_since, |it| it.at);
                    if opened_at > still_since {
                        still_since = opened_at;
                    } else if !session.is_shared() && session.handle().suspend_if_at_rest(Rest::UntilWanted).await {
                        return Some(key);
                    } else {
                        still_since = Instant::now();
                    }
                }
            }
        }
    }
}
