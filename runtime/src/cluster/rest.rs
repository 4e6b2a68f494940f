//! Giving a worker's slot back while a session only waits.

use std::time::{Duration, SystemTime};

use deputize_actors::actor::Rest;
use deputize_actors::state::SessionState;

use super::job::{Hosted, Resting};
use crate::{Error, Session};

/// A wait shorter than this costs less than a resume.
const WORTH_RESTING: Duration = Duration::from_secs(3);

/// Watches a session at intervals. It must be found unchanged twice, which gives a workflow's code the
/// time to take its next step.
#[derive(Default)]
pub(super) struct Stillness {
    seq: Option<u64>,
}

impl Stillness {
    /// Suspends the session if it only waits, and has not moved since the last look.
    pub(super) async fn rest(
        &mut self,
        session: &Session,
        delivered: usize,
    ) -> Result<Option<Hosted>, Error> {
        let look = |it: &SessionState| (it.seq(), it.wakes_at());
        let (seq, wake_at) = session.handle().query(look).await.map_err(Error::ended)?;
        let rest = Rest::UntilWoken { since: seq, at_least: WORTH_RESTING };
        if self.seq.replace(seq) != Some(seq) || !session.handle().suspend_if_at_rest(rest).await {
            return Ok(None);
        }
        session.handle().stopped().await;
        match Error::ended(session.handle().cause()) {
            Error::Suspended => Ok(Some(Hosted::Resting(Resting {
                job_is_over: false,
                wake_at: wake_at.map(Into::into),
                delivered,
            }))),
            failure => Err(failure),
        }
    }
}

/// What to tell Temporal of a session whose job is over. A schedule may have begun another turn since.
pub(super) fn after_the_job(state: &SessionState) -> Hosted {
    let wake_at = if state.is_quiet() { state.wakes_at() } else { Some(state.at()) };
    match wake_at.map(SystemTime::from) {
        None => Hosted::Ended(None),
        wake_at => Hosted::Resting(Resting { job_is_over: true, wake_at, delivered: 0 }),
    }
}
