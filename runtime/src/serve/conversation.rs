//! One client's talk with one collaborator, in a session of its own. All that is known of it is read
//! from the session's log, so a restarted server knows it too.

use std::future::ready;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use tokio::sync::Mutex;

use super::requests::{DELEGATE, RequestEnd, RequestState, Requests};
use super::state::{MAIN, ServerState};
use crate::event::{Event, EventKind};
use crate::runtime::session::Events;
use crate::{Attachment, Error, Refusal, Session};

#[derive(Debug)]
pub(super) struct Conversation {
    pub(super) session: Session,
    pub(super) collaborator: Arc<str>,
    log: Mutex<Log>,
}

#[derive(Debug)]
struct Log {
    events: Events,
    requests: Requests,
}

impl Conversation {
    pub(super) fn new(server: &ServerState, session: Session, collaborator: Arc<str>) -> Self {
        let (handle, closed) = (session.handle().clone(), server.closed.clone());
        tokio::spawn(async move {
            closed.run_until_cancelled(handle.stopped()).await;
            handle.suspend();
        });
        let log = Log { events: session.events(), requests: Requests::default() };
        Self { session, collaborator, log: Mutex::new(log) }
    }

    /// Passes on a message, unless one with its key has been. On a busy session it joins the request
    /// in progress.
    pub(super) async fn say(
        &self,
        text: String,
        files: Vec<Attachment>,
        key: String,
    ) -> Result<RequestState, Error> {
        let mut log = self.log.lock().await;
        if let Some(earlier) = log.catch_up(&self.session).await?.with_key(&key) {
            return Ok(earlier);
        }
        let to = if &*self.collaborator == MAIN { MAIN } else { DELEGATE };
        let message = self.session.send(to, text.as_str()).summary(&key);
        match files.iter().fold(message, |it, file| it.attach(file.clone())).await {
            Err(Error::Refused(Refusal::UnknownAgent { .. } | Refusal::Closed { .. })) => {
                let task =
                    self.session.spawn(&*self.collaborator, text).name(DELEGATE).description(&key);
                files.iter().fold(task, |it, file| it.attach(file.clone())).await?;
            }
            sent => sent.map(drop)?,
        }
        log.catch_up(&self.session).await?.with_key(&key).ok_or(Error::Suspended)
    }

    /// Asks something of its requests as they stand.
    pub(super) async fn read<T>(&self, read: impl FnOnce(&Requests) -> T) -> Result<T, Error> {
        self.log.lock().await.catch_up(&self.session).await.map(read)
    }

    /// A line on each step, until the turn in progress ends.
    pub(super) fn progress(&self, from: &RequestState) -> impl Stream<Item = String> + use<> {
        let events = self
            .session
            .events()
            .from_seq(from.next_seq)
            .take(if from.request.answer.is_some() { 0 } else { usize::MAX });
        let of_turn = |event: &Result<Event, Error>| {
            ready(event.as_ref().is_ok_and(|it| !matches!(it.kind, EventKind::TurnFinished(_))))
        };
        events.take_while(of_turn).filter_map(|event| ready(event.ok().and_then(|it| news(&it))))
    }

    /// Waits until a request has its answer.
    pub(super) async fn settled(&self, number: usize) -> Result<(RequestState, RequestEnd), Error> {
        loop {
            let state = self.read(|it| it.get(number)).await?.ok_or(Error::Suspended)?;
            match state.request.answer.clone() {
                Some(answer) => return Ok((state, answer)),
                None => self.progress(&state).for_each(|_| ready(())).await,
            }
        }
    }

    /// Stops the work on a request, or withdraws its questions.
    pub(super) async fn cancel(&self, state: &RequestState) -> Result<(), Error> {
        let Some(RequestEnd::Asks { askers, .. }) = &state.request.answer else {
            return self.session.interrupt_all().await;
        };
        for asker in askers {
            self.session.close(asker).await?;
        }
        Ok(())
    }
}

impl Log {
    async fn catch_up(&mut self, session: &Session) -> Result<&Requests, Error> {
        let last = session.view().seq().await?;
        while self.requests.seq < last {
            self.requests.apply(&self.events.next().await.ok_or(Error::Suspended)??);
        }
        Ok(&self.requests)
    }
}

/// No argument or result is quoted, since a client is owed only the answer.
fn news(event: &Event) -> Option<String> {
    let agent = event.agent?;
    Some(match &event.kind {
        EventKind::AgentSpawned(origin) => format!("{agent} was spawned as {}", origin.definition),
        EventKind::ModelRequested { .. } => format!("{agent} is thinking"),
        EventKind::ToolStarted { name, .. } => format!("{agent} is using {name}"),
        EventKind::RunFinished { outcome, .. } => {
            format!("{agent} ended: {}", outcome.status.name())
        }
        _ => return None,
    })
}
