//! The fold of a served session's events into the requests that its client made.

use std::sync::Arc;

use crate::event::{Event, EventKind, Timestamp};
use crate::{AgentId, Outcome, Party, Status, Turn};

/// The name in its session of a collaborator that is not the coordinator.
pub(super) const DELEGATE: &str = "collaborator";

#[derive(Debug, Default)]
pub(super) struct Requests {
    pub(super) seq: u64,
    made: Vec<Request>,
    /// The agent that the client last spoke to, and how its last run of this turn ended.
    addressee: Option<AgentId>,
    outcome: Option<Arc<Outcome>>,
    /// The agents that have asked a question in this turn.
    askers: Vec<AgentId>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Request {
    /// The client's messages, and the questions that it was asked between them.
    pub(super) history: Vec<Said>,
    /// `None` while it is worked on.
    pub(super) answer: Option<RequestEnd>,
    pub(super) changed_at: Timestamp,
}

#[derive(Clone, Debug)]
pub(super) struct Said {
    /// What a message of the client's is known by: a digest or a number, and after a `#` its own id.
    pub(super) key: Option<Arc<str>>,
    pub(super) text: Arc<str>,
    pub(super) is_clients: bool,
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
    pub(super) request: Request,
    /// The first event that came later.
    pub(super) next_seq: u64,
}

impl Request {
    fn hear(&mut self, key: Option<Arc<str>>, text: &Arc<str>, at: Timestamp) {
        self.history.push(Said { key, text: text.clone(), is_clients: true });
        self.changed_at = at;
    }

    fn end(&mut self, answer: RequestEnd, at: Timestamp) {
        if let RequestEnd::Asks { text, .. } = &answer {
            self.history.push(Said { key: None, text: text.as_str().into(), is_clients: false });
        }
        (self.answer, self.changed_at) = (Some(answer), at);
    }
}

impl Requests {
    pub(super) fn apply(&mut self, event: &Event) {
        self.seq = event.seq;
        if let EventKind::TurnStarted { .. } = event.kind {
            match self.made.last_mut() {
                Some(last) if matches!(last.answer, Some(RequestEnd::Asks { .. })) => {
                    last.answer = None;
                }
                _ => self.made.push(Request::default()),
            }
        }
        let Some(request) = self.made.last_mut() else { return };
        match (&event.kind, event.agent) {
            (EventKind::MessageSent(envelope), _) if envelope.from == Party::Host => {
                request.hear(envelope.summary.clone(), &envelope.body, event.at);
            }
            (EventKind::AgentSpawned(origin), _) if origin.name.as_deref() == Some(DELEGATE) => {
                request.hear(Some(origin.description.clone()), &origin.task, event.at);
            }
            (EventKind::RunQueued { started_by: Party::Host, .. }, Some(agent)) => {
                self.addressee = Some(agent);
            }
            (EventKind::RunFinished { outcome, .. }, Some(agent)) => {
                if agent == self.addressee.unwrap_or(AgentId::MAIN) {
                    self.outcome = Some(outcome.clone());
                }
                if matches!(outcome.status, Status::AwaitingReply(_)) {
                    self.askers.push(agent);
                }
            }
            (EventKind::TurnFinished(turn), _) => {
                let askers = std::mem::take(&mut self.askers);
                request
                    .end(RequestEnd::of(self.outcome.take().as_deref(), turn, &askers), event.at);
            }
            (EventKind::AgentClosed { .. }, Some(agent)) => {
                if matches!(&request.answer, Some(RequestEnd::Asks { askers, .. }) if askers.contains(&agent))
                {
                    request
                        .end(RequestEnd::Stopped("Its question was withdrawn.".into()), event.at);
                }
            }
            _ => {}
        }
    }

    pub(super) fn get(&self, number: usize) -> Option<RequestState> {
        let request = self.made.get(number.checked_sub(1)?)?.clone();
        Some(RequestState { number, request, next_seq: self.seq + 1 })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = RequestState> {
        (1..).map_while(|number| self.get(number))
    }

    pub(super) fn messages_heard(&self) -> usize {
        self.made.iter().flat_map(|it| &it.history).filter(|it| it.is_clients).count()
    }

    pub(super) fn with_key(&self, key: &str) -> Option<RequestState> {
        let is_it = |said: &Said| {
            said.key.as_ref().is_some_and(|it| it.split('#').next() == key.split('#').next())
        };
        self.get(1 + self.made.iter().rposition(|it| it.history.iter().any(is_it))?)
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
