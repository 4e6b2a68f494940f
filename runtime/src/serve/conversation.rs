//! One client's talk with one collaborator, in a session of its own. All that is known of it is read
//! from the session's log, so a restarted server knows it too.

use std::future::ready;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use tokio::sync::Mutex;

use super::state::{MAIN, ServerState};
use crate::event::{Event, EventKind};
use crate::runtime::session::Events;
use crate::{AgentId, Error, Outcome, Party, Refusal, Session, Status, Turn};

/// The name in its session of a collaborator that is not the coordinator.
const DELEGATE: &str = "collaborator";

#[derive(Debug)]
pub(super) struct Conversation {
    pub(super) session: Session,
    collaborator: Arc<str>,
    log: Mutex<Log>,
}

/// How a collaborator left a request.
#[derive(Clone, Debug)]
pub(super) enum RequestEnd {
    Done(Arc<str>),
    /// The next message goes on with the same request.
    Asks {
        text: String,
        askers: Vec<AgentId>,
    },
    Stopped(String),
    Failed(String),
}

/// A request at one moment.
#[derive(Clone, Debug)]
pub(super) struct RequestState {
    /// Its place in the conversation, from 1.
    pub(super) number: usize,
    /// `None` while it is worked on.
    pub(super) answer: Option<RequestEnd>,
    /// The first event that came later.
    next_seq: u64,
}

/// The fold of the session's events into requests.
#[derive(Debug)]
struct Log {
    events: Events,
    seq: u64,
    requests: Vec<Request>,
    /// The agent that the client last spoke to, and how its last run of this turn ended.
    addressee: AgentId,
    outcome: Option<Arc<Outcome>>,
    /// The agents that have asked a question in this turn.
    askers: Vec<AgentId>,
}

#[derive(Debug, Default)]
struct Request {
    /// The client's names for the messages that were part of it.
    keys: Vec<Arc<str>>,
    answer: Option<RequestEnd>,
}

impl Conversation {
    pub(super) fn new(server: &ServerState, session: Session, collaborator: Arc<str>) -> Self {
        let (handle, closed) = (session.handle().clone(), server.closed.clone());
        tokio::spawn(async move {
            closed.run_until_cancelled(handle.stopped()).await;
            handle.suspend();
        });
        let log = Log {
            events: session.events(),
            seq: 0,
            requests: Vec::new(),
            addressee: AgentId::MAIN,
            outcome: None,
            askers: Vec::new(),
        };
        Self { session, collaborator, log: Mutex::new(log) }
    }

    /// Passes on a message, unless one with its key has been. On a busy session it joins the request
    /// in progress.
    pub(super) async fn say(&self, text: String, key: String) -> Result<RequestState, Error> {
        let mut log = self.log.lock().await;
        log.catch_up(&self.session).await?;
        if let Some(earlier) = log.with_key(&key) {
            return Ok(earlier);
        }
        let to = if &*self.collaborator == MAIN { MAIN } else { DELEGATE };
        match self.session.send(to, text.as_str()).summary(&key).await {
            Err(Error::Refused(Refusal::UnknownAgent { .. } | Refusal::Closed { .. })) => {
                self.session
                    .spawn(&*self.collaborator, text)
                    .name(DELEGATE)
                    .description(&key)
                    .await?;
            }
            sent => sent.map(drop)?,
        }
        log.catch_up(&self.session).await?;
        log.with_key(&key).ok_or(Error::Suspended)
    }

    /// `None` if there has been no such request.
    pub(super) async fn request_state(&self, number: usize) -> Result<Option<RequestState>, Error> {
        let mut log = self.log.lock().await;
        log.catch_up(&self.session).await?;
        Ok(log.request_state(number))
    }

    /// Whether a message with this key has been passed on.
    pub(super) async fn has_heard(&self, key: &str) -> bool {
        self.log.lock().await.with_key(key).is_some()
    }

    /// A line on each step, until the turn in progress ends.
    pub(super) fn progress(&self, from: &RequestState) -> impl Stream<Item = String> + use<> {
        let events = self.session.events().from_seq(from.next_seq).take(if from.answer.is_some() {
            0
        } else {
            usize::MAX
        });
        let of_turn = |event: &Result<Event, Error>| {
            ready(event.as_ref().is_ok_and(|it| !matches!(it.kind, EventKind::TurnFinished(_))))
        };
        events.take_while(of_turn).filter_map(|event| ready(event.ok().and_then(|it| news(&it))))
    }

    /// Waits until a request has its answer.
    pub(super) async fn answer(&self, number: usize) -> Result<RequestEnd, Error> {
        loop {
            let state = self.request_state(number).await?.ok_or(Error::Suspended)?;
            match state.answer {
                Some(answer) => return Ok(answer),
                None => self.progress(&state).for_each(|_| ready(())).await,
            }
        }
    }

    /// Stops the work on a request, or withdraws its questions.
    pub(super) async fn cancel(&self, state: &RequestState) -> Result<(), Error> {
        let Some(RequestEnd::Asks { askers, .. }) = &state.answer else {
            return self.session.interrupt_all().await;
        };
        for asker in askers {
            self.session.close(asker).await?;
        }
        Ok(())
    }
}

impl Log {
    async fn catch_up(&mut self, session: &Session) -> Result<(), Error> {
        let last = session.view().seq().await?;
        while self.seq < last {
            let event = self.events.next().await.ok_or(Error::Suspended)??;
            self.apply(&event);
        }
        Ok(())
    }

    fn apply(&mut self, event: &Event) {
        self.seq = event.seq;
        if let EventKind::TurnStarted { .. } = event.kind {
            match self.requests.last_mut() {
                Some(last) if matches!(last.answer, Some(RequestEnd::Asks { .. })) => {
                    last.answer = None;
                }
                _ => self.requests.push(Request::default()),
            }
        }
        let Some(request) = self.requests.last_mut() else { return };
        match (&event.kind, event.agent) {
            (EventKind::MessageSent(envelope), _) if envelope.from == Party::Host => {
                request.keys.extend(envelope.summary.clone());
            }
            (EventKind::AgentSpawned(origin), _) if origin.name.as_deref() == Some(DELEGATE) => {
                request.keys.push(origin.description.clone());
            }
            (EventKind::RunQueued { started_by: Party::Host, .. }, Some(agent)) => {
                self.addressee = agent;
            }
            (EventKind::RunFinished { outcome, .. }, Some(agent)) => {
                if agent == self.addressee {
                    self.outcome = Some(outcome.clone());
                }
                if matches!(outcome.status, Status::AwaitingReply(_)) {
                    self.askers.push(agent);
                }
            }
            (EventKind::TurnFinished(turn), _) => {
                request.answer = Some(RequestEnd::of(
                    self.outcome.take().as_deref(),
                    turn,
                    &std::mem::take(&mut self.askers),
                ));
            }
            (EventKind::AgentClosed { .. }, Some(agent)) => {
                if matches!(&request.answer, Some(RequestEnd::Asks { askers, .. }) if askers.contains(&agent))
                {
                    request.answer =
                        Some(RequestEnd::Stopped("Its question was withdrawn.".into()));
                }
            }
            _ => {}
        }
    }

    fn request_state(&self, number: usize) -> Option<RequestState> {
        let request = self.requests.get(number.checked_sub(1)?)?;
        Some(RequestState { number, answer: request.answer.clone(), next_seq: self.seq + 1 })
    }

    fn with_key(&self, key: &str) -> Option<RequestState> {
        self.request_state(
            1 + self.requests.iter().rposition(|it| it.keys.iter().any(|held| **held == *key))?,
        )
    }
}

impl RequestEnd {
    /// A question that is left from an earlier turn has already been passed on, and so is not again.
    fn of(outcome: Option<&Outcome>, turn: &Turn, askers: &[AgentId]) -> Self {
        let Some(Outcome { status, text, .. }) = outcome else {
            return Self::Failed("It did not run.".into());
        };
        let and_text = |why: String| format!("{why}\n\n{text}").trim().to_owned();
        let open: Vec<_> =
            turn.questions().iter().filter(|it| askers.contains(&it.agent)).collect();
        match status {
            Status::Stopped => Self::Stopped(and_text("It was stopped.".into())),
            _ if status.is_abnormal() => Self::Failed(and_text(format!("It {status}."))),
            _ if open.is_empty() => Self::Done(text.clone()),
            _ => {
                let questions = open.iter().filter_map(|it| match &it.status {
                    Status::AwaitingReply(asked) if asked.options.is_empty() => {
                        Some(asked.question.clone())
                    }
                    Status::AwaitingReply(asked) => {
                        Some(format!("{} ({})", asked.question, asked.options.join(" / ")))
                    }
                    _ => None,
                });
                let text =
                    format!("{text}\n\n{}", questions.collect::<Vec<_>>().join("\n")).trim().into();
                Self::Asks { text, askers: open.iter().map(|it| it.agent).collect() }
            }
        }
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
