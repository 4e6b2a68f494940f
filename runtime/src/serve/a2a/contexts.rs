//! The contexts that are open. One that is not is resumed from the journal when it is next named.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use a2a::A2AError;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::protocol_error;
use crate::journal::JournalError;
use crate::serve::conversation::Conversation;
use crate::serve::state::ServerState;
use crate::{Error, Session};

const PREFIX: &str = "a2a-";
const CONTEXT_LABEL: &str = "deputize.a2a.context";
const COLLABORATOR_LABEL: &str = "deputize.a2a.collaborator";
/// With no journal, closing a context forgets it, so only one unused for this long makes room.
const FORGETTABLE_AFTER: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(super) struct Context {
    /// The client's name for it.
    pub(super) id: String,
    pub(super) conversation: Conversation,
}

#[derive(Debug)]
pub(super) struct Contexts {
    server: Arc<ServerState>,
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
    pub(super) fn new(server: Arc<ServerState>) -> Self {
        Self { server, open: Mutex::default() }
    }

    /// A collaborator's context of this id, which is begun if there is none.
    pub(super) async fn open(
        &self,
        collaborator: &Arc<str>,
        id: String,
    ) -> Result<Arc<Context>, A2AError> {
        // Servers of other workspaces may share the journal, and their clients may choose the same id.
        let session = format!(
            "{PREFIX}{}",
            digest(&[&self.server.workspace.to_string_lossy(), collaborator, &id])
        );
        let mut open = self.open.lock().await;
        if let Some(context) = self.reopen(&mut open, &session, Purpose::Work).await? {
            return Ok(context);
        }
        self.make_room(&mut open).await?;
        let session = self
            .server
            .session()
            .id(session)
            .label(CONTEXT_LABEL, &id)
            .label(COLLABORATOR_LABEL, &**collaborator);
        Ok(self.enter(
            &mut open,
            session.start().await.map_err(protocol_error)?,
            collaborator.clone(),
            id,
        ))
    }

    /// The context that a session holds, if it holds one.
    pub(super) async fn of_session(
        &self,
        session: &str,
        purpose: Purpose,
    ) -> Result<Option<Arc<Context>>, A2AError> {
        self.reopen(&mut *self.open.lock().await, session, purpose).await
    }

    async fn reopen(
        &self,
        open: &mut Open,
        session: &str,
        purpose: Purpose,
    ) -> Result<Option<Arc<Context>>, A2AError> {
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
            view => view.map_err(protocol_error)?,
        };
        // The journal may also hold sessions that no client of this server is to reach.
        let setup = view.setup().await.map_err(protocol_error)?;
        let collaborator =
            setup.labels.get(COLLABORATOR_LABEL).and_then(|name| self.server.find(name).ok());
        let ours = collaborator
            .zip(setup.labels.get(CONTEXT_LABEL))
            .filter(|_| setup.workspace == self.server.workspace);
        let Some((collaborator, id)) = ours else { return Ok(None) };
        // An answer must be readable however full the table is, so such a context is opened outside it.
        let mut aside = Open::new();
        let table = match self.make_room(open).await {
            Err(_) if purpose == Purpose::Read && view.is_quiet().await == Ok(true) => &mut aside,
            room => room.map(|()| open)?,
        };
        let session = runtime.resume(session).await.map_err(protocol_error)?;
        Ok(Some(self.enter(table, session, collaborator.name.clone(), id.clone())))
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
        });
        open.insert(key, (context.clone(), Instant::now()));
        context
    }

    /// If the table is full, closes the quiet context that has gone unused for longest.
    async fn make_room(&self, open: &mut Open) -> Result<(), A2AError> {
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
        Err(A2AError::internal("the server has max_sessions open; try again later"))
    }
}
