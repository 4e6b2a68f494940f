//! One session's use of its journal: its commits, the bytes of its attachments, and its shared budgets.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{join, try_join_all};
use parking_lot::Mutex;

use crate::machine::Writes;
use crate::port::{DynJournal, Epoch, JournalError};
use crate::protocol::{Attachment, ModelError, ModelErrorKind as Kind, Request, SessionId};

#[derive(Debug)]
pub(super) struct Store {
    journal: Arc<dyn DynJournal>,
    session: SessionId,
    epoch: Epoch,
    /// By hash, for a journal that keeps no attachments.
    unstored: Mutex<HashMap<String, Arc<[u8]>>>,
}

impl Store {
    pub(super) fn new(journal: Arc<dyn DynJournal>, session: SessionId, epoch: Epoch) -> Self {
        Self { journal, session, epoch, unstored: Mutex::default() }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// No event is stored before the bytes that it refers to, or before its charge. A crash between the two then
    /// leaves a budget charged for a call with no record, which is right: the provider bills it all the same.
    pub(super) async fn commit(&self, writes: Writes) -> Result<(), JournalError> {
        let Writes { events, attachments, charges } = writes;
        if events.is_empty() {
            return Ok(());
        }
        if !attachments.is_empty() || !charges.is_empty() {
            let keep = try_join_all(attachments.iter().map(|it| self.keep(it)));
            let charge =
                try_join_all(charges.iter().map(|(name, it)| self.journal.charge(name, *it)));
            let (kept, charged) = Box::pin(join(keep, charge)).await;
            kept.and(charged)?;
        }
        self.journal.append(&self.session, self.epoch, events).await
    }

    /// Gives a request the bytes of its attachments.
    pub(super) async fn fill(&self, request: &mut Request) -> Result<(), ModelError> {
        let mut stored = HashMap::new();
        for sha256 in request.attachments().map(Attachment::sha256) {
            if !stored.contains_key(sha256) {
                let bytes = self.journal.attachment(&self.session, sha256).await;
                let bytes = bytes.map_err(|error| unreadable("an attachment", &error))?;
                let bytes = bytes.or_else(|| self.unstored.lock().get(sha256).cloned());
                stored.insert(sha256.to_owned(), bytes);
            }
        }
        if !stored.is_empty() {
            let filled =
                |it: &Attachment| it.with_bytes(stored.get(it.sha256()).cloned().flatten());
            let thread = request.messages().iter().map(|it| it.map_attachments(filled)).collect();
            (request.thread, request.start) = (Arc::new(thread), 0);
        }
        Ok(())
    }

    /// The first of these budgets that is spent. One that could not count the call forbids it.
    pub(super) async fn spent_budget(
        &self,
        budgets: &[String],
        request: &Request,
    ) -> Result<Option<Arc<str>>, ModelError> {
        for name in budgets {
            let balance = self.journal.budget(name).await;
            let cause = match balance.map_err(|error| unreadable("a budget", &error))? {
                None => format!("the journal has no budget named {name:?}; set it first"),
                Some(balance) if balance.is_spent() => return Ok(Some(name.as_str().into())),
                Some(it) if it.allowance.max_cost.is_some() && request.price().is_none() => {
                    let model = request.model();
                    format!(
                        "the budget {name:?} is of money, but {model} has no price; give it one"
                    )
                }
                Some(_) => continue,
            };
            return Err(ModelError::new(Kind::NotConfigured, cause));
        }
        Ok(None)
    }

    async fn keep(&self, attachment: &Attachment) -> Result<(), JournalError> {
        // One that an agent passes on is stored already.
        let Some(bytes) = attachment.bytes() else { return Ok(()) };
        match self.journal.put_attachment(&self.session, attachment.sha256(), bytes.clone()).await {
            Err(JournalError::Unsupported(_)) => {
                self.unstored.lock().insert(attachment.sha256().into(), bytes.clone());
                Ok(())
            }
            put => put,
        }
    }
}

/// The run fails, and a retry goes on from there. It is not the model's outage, so no fallback is tried.
fn unreadable(what: &str, error: &JournalError) -> ModelError {
    ModelError::new(Kind::NotConfigured, format!("{what} could not be read: {error}"))
}
