//! The program around a simulated session: it starts it, and starts again after each crash.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::journal::CheckedJournal;
use super::world::pause;
use crate::runtime::session::Folds;
use crate::{Error, Runtime, Session, SessionId};

pub(super) type HostResult = Result<(), Box<dyn StdError + Send + Sync>>;
pub(super) type HostCode = dyn Fn(Arrival) -> BoxFuture<'static, HostResult> + Send + Sync;

/// One of a scenario's sessions, for [your own host code](super::Simulation::host) to run.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub(super) runtime: Runtime,
    pub(super) id: SessionId,
    pub(super) after_crash: bool,
    /// So that each crash costs the simulator only the events since the last.
    pub(super) folds: Arc<Folds>,
}

impl Arrival {
    /// The simulated runtime.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The id to give the session or the workflow. Only sessions with such an id crash and resume.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Whether the code has run before for this id, and was cut short by a crash.
    pub fn is_after_crash(&self) -> bool {
        self.after_crash
    }

    /// Starts the session, or after a crash resumes it.
    pub async fn session(&self) -> Result<Session, Error> {
        if self.after_crash {
            let mut resume = self.runtime.resume(&self.id);
            resume.folds = Some(self.folds.clone());
            resume.await
        } else {
            self.runtime.session().id(self.id.as_str()).start().await
        }
    }
}

/// The usual host: one prompt, and a wait for quiet.
pub(super) async fn ask_once(arrival: Arrival) -> HostResult {
    let session = arrival.session().await?;
    if !arrival.after_crash {
        session.send("main", "Begin.").await?;
    }
    Ok(session.quiet().await.map(drop)?)
}

/// Runs the host's code for one session until it returns.
pub(super) async fn supervise(
    mut arrival: Arrival,
    host: Arc<HostCode>,
    journal: CheckedJournal,
    downtime: Duration,
) {
    let result = loop {
        let crashed = journal.power_on(&arrival.id);
        let result = tokio::select! {
            biased;
            () = crashed.notified() => None,
            result = host(arrival.clone()) => Some(result),
        };
        if let Some(session) = arrival.runtime.inner.live.get(&arrival.id) {
            session.suspend();
            session.stopped().await;
        }
        if let Some(result) = result {
            break result;
        }
        arrival.after_crash = true;
        pause(downtime).await;
    };
    if let Err(error) = result {
        journal
            .tally(|tally| *tally.summary.host_errors.entry(error.to_string()).or_default() += 1);
    }
    journal.retire(&arrival.id).await;
}
