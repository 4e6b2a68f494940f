//! Making a new session from the past of a stored one.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::BoxFuture;

use crate::{Error, Runtime, SessionId};

/// Makes a branch when it is awaited.
#[derive(Debug)]
#[must_use = "no branch is made until this is awaited"]
pub struct BranchBuilder {
    runtime: Runtime,
    from: String,
    at: Option<u64>,
    id: Option<String>,
}

/// A new session of the journal, ready to be [resumed](Runtime::resume).
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Branch {
    /// Its id.
    pub id: SessionId,
    /// The last event that it shares with the session that it came from.
    pub at_seq: u64,
}

impl BranchBuilder {
    pub(crate) fn new(runtime: Runtime, from: &str) -> Self {
        Self { runtime, from: from.into(), at: None, id: None }
    }

    /// Takes the past only up to this event. If that is in the middle of a step, the step is left out.
    pub fn at(self, seq: u64) -> Self {
        Self { at: Some(seq), ..self }
    }

    /// Chooses its id. The default is random.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    async fn branch(self) -> Result<Branch, Error> {
        let (journal, from) = (self.runtime.journal()?, self.runtime.view(&self.from).await?);
        let refuse = |cause: String| Error::Branch { session: from.id().clone(), cause };
        if from.workflow().await?.is_some() {
            return Err(refuse("it is a workflow, whose code decides what it does".into()));
        }
        let id: SessionId = self.id.unwrap_or_else(|| self.runtime.random_id()).parse()?;
        let last = from.seq().await?;
        let at = self.at.unwrap_or(last);
        let out_of_range = || refuse(format!("choose an event from 2 to {last}"));
        let past = journal.read(from.id(), 1..at.min(last) + 1).await?;
        let branched = deputize_actors::replay::branch(past, at == last, &id, self.runtime.now());
        let (events, at_seq) = branched.filter(|_| at <= last).ok_or_else(out_of_range)?;
        let attachments = events.iter().flat_map(|event| event.kind.attachments());
        let hashes: BTreeSet<String> = attachments.map(|it| it.sha256().into()).collect();
        let epoch = journal.create(&id, events).await?;
        for sha256 in hashes {
            if let Some(bytes) = from.attachment(&sha256).await? {
                journal.put_attachment(&id, &sha256, bytes).await?;
            }
        }
        // Nobody hosts it. A journal with no heartbeat has nothing to take back.
        let _ = journal.heartbeat(vec![(id.clone(), epoch)], Duration::ZERO).await;
        Ok(Branch { id, at_seq })
    }
}

impl IntoFuture for BranchBuilder {
    type Output = Result<Branch, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.branch())
    }
}
