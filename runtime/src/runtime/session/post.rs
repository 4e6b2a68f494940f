//! Steering a session that another process may host.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use deputize_actors::port::DynJournal;
use deputize_actors::profile::Offer;
use deputize_actors::replay::{Foresight, Loader};
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};

use crate::command::{HostCommand, HostReply};
use crate::event::EventKind;
use crate::journal::InboxEntry;
use crate::runtime::hosting::read_inbox;
use crate::{Error, Runtime, SessionId};

const POLL: Duration = Duration::from_millis(50);
/// A host that keeps its heartbeat and yet reads nothing is not waited for longer than this.
const PATIENCE: Duration = Duration::from_secs(15);

/// Posts a command when it is awaited. One that the session would refuse is an error, and is not posted.
#[derive(Debug)]
#[must_use = "nothing is posted until this is awaited"]
pub struct PostRequest {
    runtime: Runtime,
    session: String,
    command: HostCommand,
    key: Option<Arc<str>>,
}

/// What became of a command that was posted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Posted {
    /// The session's host has carried it out.
    Applied(HostReply),
    /// No host has read it. It is in the inbox, and the next resume applies it.
    Queued,
}

impl PostRequest {
    pub(crate) fn new(runtime: Runtime, session: &str, command: HostCommand) -> Self {
        Self { runtime, session: session.into(), command, key: None }
    }

    /// Makes it safe to repeat, as [a command's key](super::CommandRequest::key) does.
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    async fn post(self) -> Result<Posted, Error> {
        let id: SessionId = self.session.parse()?;
        let live = {
            // Under the key, and then held, so that it is not evicted before it has answered.
            let _key = self.runtime.inner.opened.lock(&id).await;
            self.runtime.inner.live.session(&id)
        };
        if let Some(session) = live {
            return session.submit(self.command, self.key).await.map(Posted::Applied);
        }
        let journal = &**self.runtime.journal()?;
        // Not from the runtime's generator, which two processes may have seeded alike.
        let key = self.key.unwrap_or_else(|| format!("inbox-{:032x}", fastrand::u128(..)).into());
        let loader = Loader { journal, session: &id };
        let inbox = read_inbox(journal, &id).await?;
        let state = loader.load(Offer::default()).await?;
        let (mut next_seq, was_applied) = (state.seq() + 1, state.has_used_key(&key));
        let text = serde_json::to_string(&self.command)
            .map_err(|error| Error::Internal(error.to_string().into()))?;
        let foreseen =
            Foresight::new(state, inbox, self.runtime.now()).command(self.command, key.clone())?;
        if was_applied {
            return Ok(Posted::Applied(foreseen));
        }
        journal.post(&id, InboxEntry::new(key.to_string(), text)).await?;

        let give_up_at = Instant::now() + PATIENCE;
        loop {
            // First, so that a host which applies it and then leaves is not missed.
            let is_hosted = journal.is_hosted(&id).await?;
            for event in journal.read(&id, next_seq..u64::MAX).await? {
                next_seq = event.seq + 1;
                if let EventKind::KeyUsed(used) = event.kind
                    && used.key == key
                {
                    return Ok(Posted::Applied(used.answer()?));
                }
            }
            if !is_hosted || Instant::now() > give_up_at {
                return Ok(Posted::Queued);
            }
            sleep(POLL).await;
        }
    }
}

impl IntoFuture for PostRequest {
    type Output = Result<Posted, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.post())
    }
}

pub(super) async fn foresee(
    journal: &dyn DynJournal,
    session: &SessionId,
) -> Result<Foresight, Error> {
    // The inbox first: an entry that has left it by then is in the log.
    let inbox = read_inbox(journal, session).await?;
    let state = Loader { journal, session }.load(Offer::default()).await?;
    Ok(Foresight::new(state, inbox, SystemTime::now().into()))
}
