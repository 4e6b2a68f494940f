//! What the requests of one API share, and how each reaches a session: in this process, or through its inbox.
//!
//! The API hosts only the sessions that have its mark. Another program's may need tools, models or a sandbox
//! that this runtime lacks, so those are only watched and steered.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::http::request::Parts;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::call::MAX_BODY_BYTES;
use super::error::ApiError;
use super::tally::Tallies;
use super::{Api, Caller, Labels};
use crate::command::{HostCommand, HostReply};
use crate::event::EventKind;
use crate::journal::JournalError;
use crate::runtime::session::{CommandRequest, Posted, SessionBuilder, View, Wanted};
use crate::{Error, Runtime, Session, SessionId};

/// The label that says which API started a session.
pub(super) const MARK: &str = "deputize.api";
const SWEEP: Duration = Duration::from_millis(500);

pub(super) struct Host {
    api: Api,
    /// Its name and its workspace.
    pub(super) mark: String,
    pub(super) has_model: bool,
    pub(super) closed: CancellationToken,
    /// One for each byte of a large body that is being read.
    pub(super) body_bytes: Semaphore,
    /// One for each stream, or request that waits for a turn.
    lasting: Arc<Semaphore>,
    pub(super) tallies: Tallies,
}

/// A session that exists.
#[derive(Clone)]
pub(super) struct Reached {
    pub(super) id: SessionId,
    pub(super) labels: Labels,
}

impl Host {
    pub(super) async fn start(api: Api, closed: CancellationToken) -> Result<Arc<Self>, Error> {
        api.runtime.journal()?;
        let (team, mark) = api.preview().await?;
        let lasting = (api.max_connections / 4 * 3).clamp(1, Semaphore::MAX_PERMITS);
        let host = Arc::new(Self {
            mark,
            has_model: team.models.default.is_some() || team.coordinator.model.is_some(),
            closed,
            body_bytes: Semaphore::new(8 * MAX_BODY_BYTES),
            lasting: Arc::new(Semaphore::new(lasting)),
            tallies: Tallies::default(),
            api,
        });
        if host.has_model {
            tokio::spawn(
                host.closed.clone().run_until_cancelled_owned(take_up(Arc::downgrade(&host))),
            );
        }
        Ok(host)
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.api.runtime
    }

    pub(super) fn needs_token(&self) -> bool {
        self.api.admission.token.is_some()
    }

    pub(super) async fn admit(&self, request: &Parts) -> Result<Caller, ApiError> {
        if self.closed.is_cancelled() {
            return Err(ApiError::unavailable("the server has closed"));
        }
        Caller::of(request, &self.api).await
    }

    /// For the console's own files, which hold no secret.
    pub(super) fn admit_anyone(&self, request: &Parts) -> Result<(), ApiError> {
        self.api.admission.check_own_site(request).map_err(ApiError::forbidden)
    }

    pub(super) fn lasting_place(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        let full =
            |_| ApiError::unavailable("the server has all the streams that max_connections allows");
        self.lasting.clone().try_acquire_owned().map_err(full)
    }

    /// A session of these labels, as the host wants it.
    pub(super) fn template(&self, labels: &Labels) -> SessionBuilder {
        (self.api.template)(self.runtime().session(), labels)
    }

    pub(super) fn is_own(&self, labels: &Labels) -> bool {
        self.has_model && labels.get(MARK) == Some(&self.mark)
    }

    pub(super) async fn reach(&self, id: SessionId) -> Result<Reached, Error> {
        if let Some(live) = self.runtime().inner.live.session(&id) {
            return Ok(Reached { labels: live.setup().labels.clone(), id });
        }
        let labels = match self.runtime().journal()?.read(&id, 1..2).await {
            Ok(first) => match first.into_iter().next().map(|event| event.kind) {
                Some(EventKind::SessionStarted { setup, .. }) => setup.labels.clone(),
                _ => Labels::new(),
            },
            // Whoever can reach every session can still delete it.
            Err(JournalError::Damaged { .. } | JournalError::NewerEvent { .. }) => Labels::new(),
            Err(error) => return Err(error.into()),
        };
        Ok(Reached { id, labels })
    }

    /// Asks a question of a session as it stands.
    pub(super) async fn look<T, F>(
        &self,
        session: &Reached,
        look: impl Fn(View) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if let Some(live) = self.runtime().inner.live.session(&session.id) {
            match look(live.view()).await {
                Err(_) if live.handle().has_ended() => {}
                seen => return seen,
            }
        }
        look(self.runtime().view(&session.id).await?).await
    }

    /// Gives a session a command. There is no reply if no process hosts it, and the command waits in its inbox.
    pub(super) async fn command(
        &self,
        session: &Reached,
        command: HostCommand,
        key: Option<String>,
    ) -> Result<Option<HostReply>, Error> {
        if let Some(live) = self.open(session).await? {
            return key
                .into_iter()
                .fold(live.command(command), CommandRequest::key)
                .await
                .map(Some);
        }
        let key = key.unwrap_or_else(|| format!("http-{:032x}", fastrand::u128(..)));
        if let Posted::Applied(reply) =
            self.runtime().post(&session.id, command.clone()).key(&*key).await?
        {
            return Ok(Some(reply));
        }
        // Its host may have been a dead run of this very server, whose heartbeat has now lapsed.
        match self.open(session).await? {
            Some(live) => live.command(command).key(key).await.map(Some),
            None => Ok(None),
        }
    }

    /// `None` if it is not this API's to host, or another process has it.
    async fn open(&self, session: &Reached) -> Result<Option<Session>, Error> {
        if !self.is_own(&session.labels) {
            return Ok(None);
        }
        match self.template(&session.labels).id(session.id.as_str()).wanting(Wanted::Existing).await
        {
            Err(Error::HostedElsewhere(_)) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Says whether there is no more to do for it.
    async fn try_to_take_up(&self, id: &SessionId) -> bool {
        let taken = async {
            let session = self.reach(id.clone()).await?;
            let is_held = self.runtime().journal()?.is_hosted(id).await == Ok(true);
            Ok(!self.is_own(&session.labels) || !is_held && self.open(&session).await?.is_some())
        };
        match taken.await {
            Ok(is_done) => is_done || self.runtime().inner.live.session(id).is_some(),
            Err(Error::Journal(JournalError::Unreachable { .. })) => false,
            Err(Error::Suspended | Error::Journal(JournalError::UnknownSession(_))) => true,
            Err(error) => {
                tracing::warn!(target: "deputize::serve", "the session {id} could not be taken up: {error}");
                true
            }
        }
    }

    async fn unfinished(&self) -> BTreeSet<SessionId> {
        let own = self.runtime().find().label(MARK, &self.mark).await.unwrap_or_else(|error| {
            tracing::warn!(target: "deputize::serve", "no turn in progress is taken up: {error}");
            Vec::new()
        });
        own.into_iter().filter(|it| !it.quiet).map(|it| it.id).collect()
    }
}

/// Takes up the API's turns in progress as their last host's heartbeat lapses. After that, it wakes each of its
/// evicted sessions that another process posts to.
async fn take_up(host: Weak<Host>) {
    let Some(starting) = host.upgrade() else { return };
    let (mut pending, mut posted_before) = (starting.unfinished().await, BTreeSet::new());
    drop(starting);
    while let Some(host) = host.upgrade() {
        let inboxes = async { Ok::<_, Error>(host.runtime().journal()?.inboxes().await?) };
        let posted: BTreeSet<SessionId> = inboxes.await.into_iter().flatten().collect();
        pending.extend(posted.difference(&posted_before).cloned());
        posted_before = posted;
        for id in pending.clone() {
            if host.try_to_take_up(&id).await {
                pending.remove(&id);
                let is_own = host.runtime().inner.live.session(&id).is_some();
                posted_before.retain(|it| !is_own || *it != id);
            }
        }
        drop(host);
        tokio::time::sleep(SWEEP).await;
    }
}
