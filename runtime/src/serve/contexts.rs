//! The conversations that a client names, as A2A and MCP with no connection do. One that is not open is
//! resumed from the journal when it is next named.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::conversation::Conversation;
use super::requests::Requests;
use super::state::ServerState;
use crate::event::Setup;
use crate::journal::JournalError;
use crate::{Error, Session, SessionId};

/// With no journal, closing a context forgets it, so only one unused for this long makes room.
const FORGETTABLE_AFTER: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(super) struct Context {
    /// The client's name for it.
    pub(super) id: String,
    pub(super) conversation: Conversation,
    /// For a protocol in which it takes one call at a time.
    pub(super) calling: Mutex<()>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum OpenError {
    #[error("the server has max_sessions open")]
    Full,
    #[error(transparent)]
    Session(#[from] Error),
}

#[derive(Debug)]
pub(super) struct Contexts {
    server: Arc<ServerState>,
    /// It begins the sessions' ids and is in their labels, so that one protocol cannot reach another's.
    protocol: &'static str,
    /// By session id, each with when it was last used.
    open: Mutex<Open>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Work,
}

type Open = BTreeMap<String, (Arc<Context>, Instant)>;

/// A short name for some texts, which stays the same from one process to the next.
pub(super) fn digest(texts: &[&str]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(serde_json::json!(texts).to_string().as_bytes()))
}

impl Contexts {
    pub(super) fn new(server: Arc<ServerState>, protocol: &'static str) -> Self {
        Self { server, protocol, open: Mutex::default() }
    }

    /// A collaborator's context of this id, which is begun if there is none.
    pub(super) async fn open(
        &self,
        collaborator: &Arc<str>,
        id: String,
    ) -> Result<Arc<Context>, OpenError> {
        let session = self.session_of(collaborator, &id);
        let mut open = self.open.lock().await;
        if let Some(context) = self.reopen(&mut open, &session, Purpose::Work).await? {
            return Ok(context);
        }
        self.make_room(&mut open).await?;
        let session = self
            .server
            .session()
            .id(session)
            .label(self.label("context"), &id)
            .label(self.label("collaborator"), &**collaborator);
        Ok(self.enter(&mut open, session.start().await?, collaborator.clone(), id))
    }

    /// The context that a session holds, if it holds one.
    pub(super) async fn of_session(
        &self,
        session: &str,
        purpose: Purpose,
    ) -> Result<Option<Arc<Context>>, OpenError> {
        self.reopen(&mut *self.open.lock().await, session, purpose).await
    }

    async fn reopen(
        &self,
        open: &mut Open,
        session: &str,
        purpose: Purpose,
    ) -> Result<Option<Arc<Context>>, OpenError> {
        // One that has stopped, as on a fault of the journal, is resumed like any other.
        open.retain(|_, (context, _)| !context.conversation.session.handle().has_ended());
        if let Some((context, used)) = open.get_mut(session) {
            *used = Instant::now();
            return Ok(Some(context.clone()));
        }
        let runtime = &self.server.settings.runtime;
        let view = match runtime.view(session).await {
            Err(
                Error::NoJournal | Error::Id(_) | Error::Journal(JournalError::UnknownSession(_)),
            ) => return Ok(None),
            view => view?,
        };
        let Some((collaborator, id)) = self.whose(&*view.setup().await?) else { return Ok(None) };
        // An answer must be readable however full the table is, so such a context is opened outside it.
        let mut aside = Open::new();
        let table = match self.make_room(open).await {
            Err(_) if purpose == Purpose::Read && view.is_quiet().await == Ok(true) => &mut aside,
            room => room.map(|()| open)?,
        };
        let session = runtime.resume(session).await?;
        Ok(Some(self.enter(table, session, collaborator, id)))
    }

    /// The collaborator and the context's id. The journal may also hold sessions that no client of this
    /// server is to reach.
    fn whose(&self, setup: &Setup) -> Option<(Arc<str>, String)> {
        let collaborator = self.server.find(setup.labels.get(&self.label("collaborator"))?).ok()?;
        let id = setup.labels.get(&self.label("context"))?;
        (setup.workspace == self.server.workspace).then(|| (collaborator.name.clone(), id.clone()))
    }

    fn label(&self, what: &str) -> String {
        format!("deputize.{}.{what}", self.protocol)
    }

    /// Servers of other workspaces may share the journal, and their clients may choose the same id.
    pub(super) fn session_of(&self, collaborator: &str, id: &str) -> String {
        format!(
            "{}-{}",
            self.protocol,
            digest(&[&self.server.workspace.to_string_lossy(), collaborator, id])
        )
    }

    /// Shows `see` the requests of one of a collaborator's contexts, or of its `most` newest. None is resumed.
    pub(super) async fn each(
        &self,
        (collaborator, only, most): (&str, Option<&str>, usize),
        mut see: impl FnMut(&SessionId, &str, &Requests),
    ) -> Result<(), Error> {
        let (runtime, only) =
            (&self.server.settings.runtime, only.map(|id| self.session_of(collaborator, id)));
        let open: BTreeMap<String, Arc<Context>> = self
            .open
            .lock()
            .await
            .iter()
            .map(|(session, (context, _))| (session.clone(), context.clone()))
            .collect();
        let sessions = match only {
            Some(session) => vec![session],
            None if runtime.journal().is_err() => open.keys().cloned().collect(),
            None => {
                let stored = runtime
                    .find()
                    .label(self.label("collaborator"), collaborator)
                    .page(..most)
                    .await?;
                stored.iter().map(|it| it.id.to_string()).collect()
            }
        };
        for session in sessions {
            if let Some(Context { id, conversation, .. }) = open.get(&session).map(Arc::as_ref) {
                if *conversation.collaborator == *collaborator {
                    conversation.read(|it| see(conversation.session.id(), id, it)).await?;
                }
            } else if let Ok(view) = runtime.view(&session).await
                && let Some((_, id)) = self.whose(&*view.setup().await?)
            {
                let mut requests = Requests::default();
                view.each_event(|event| requests.apply(event)).await?;
                see(&session.parse()?, &id, &requests);
            }
        }
        Ok(())
    }

    fn enter(
        &self,
        open: &mut Open,
        session: Session,
        collaborator: Arc<str>,
        id: String,
    ) -> Arc<Context> {
        let key = session.id().to_string();
        let context = Arc::new(Context {
            id,
            conversation: Conversation::new(&self.server, session, collaborator),
            calling: Mutex::default(),
        });
        open.insert(key, (context.clone(), Instant::now()));
        context
    }

    /// If the table is full, closes the quiet context that has gone unused for longest.
    async fn make_room(&self, open: &mut Open) -> Result<(), OpenError> {
        if open.len() < self.server.settings.max_sessions {
            return Ok(());
        }
        let is_kept = self.server.settings.runtime.journal().is_ok();
        let mut unused: Vec<_> = open
            .iter()
            .filter(|(_, (context, used))| {
                Arc::strong_count(context) == 1 && (is_kept || used.elapsed() > FORGETTABLE_AFTER)
            })
            .collect();
        unused.sort_by_key(|(_, (_, used))| *used);
        for (key, (context, _)) in unused {
            if context.conversation.session.view().is_quiet().await != Ok(false) {
                open.remove(&key.clone());
                return Ok(());
            }
        }
        Err(OpenError::Full)
    }
}
