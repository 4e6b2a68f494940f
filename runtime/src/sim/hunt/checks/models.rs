//! Each request goes to the right model with the whole of its thread, and a call is given up only when nothing is
//! left to try.

use std::collections::{BTreeMap, BTreeSet};

use super::super::feature::Feature;
use super::super::ledger::ModelCall;
use super::super::ports::FALLBACKS;
use super::runs::{Agent, Runs};
use super::{Case, Check, Verdict, require};
use crate::event::{Event, EventKind, Timestamp};
use crate::model::{Message, ModelError, ModelErrorKind as Kind, Request};
use crate::{AgentId, Attachment, Failure, Status};

/// Past this many overflows in a row, compacting is given up.
const MOST_OVERFLOWS: u32 = 6;

pub(super) struct Models<'a> {
    case: Case<'a>,
    calls: BTreeMap<u64, &'a ModelCall>,
    threads: BTreeMap<AgentId, Thread<'a>>,
    /// The models that any agent has left after a failure.
    given_up: BTreeSet<&'a str>,
}

#[derive(Default)]
struct Thread<'a> {
    /// The last request, unless a compaction has followed it.
    sent: Option<&'a Request>,
    /// The texts that the log has put into the thread since.
    added: Vec<&'a str>,
    /// The files that came with them.
    files: Vec<&'a Attachment>,
    /// The overflows since its last reply.
    overflows: u32,
    must_compact: bool,
    /// The models that its run has called since its last reply.
    tried: BTreeSet<&'a str>,
    attempt: u32,
    error: Option<Kind>,
    /// When the first of its failures since its last reply came, and the last of them.
    failing_since: Option<Timestamp>,
    retried: Option<&'a ModelError>,
}

/// Whether an outage that began then may have used up `retry_window`.
fn is_hopeless(error: &ModelError, since: Timestamp, now: Timestamp, runs: &Runs) -> bool {
    !matches!(error.kind, Kind::Unavailable | Kind::Stalled | Kind::RateLimited)
        || now.since(since) + error.retry_after.unwrap_or_default() >= runs.limits.retry_window
}

fn texts(messages: &[Message]) -> Vec<&str> {
    let mut texts = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => texts.push(&**text),
            Message::Assistant(reply) => texts.push(&reply.text),
            Message::ToolResults(results) => texts.extend(results.iter().map(|it| &*it.content)),
            _ => {}
        }
    }
    texts
}

impl<'a> Thread<'a> {
    fn requested(
        &mut self,
        id: AgentId,
        agent: &Agent,
        request: &'a Request,
        has_window: bool,
    ) -> Verdict {
        let model = agent.fallback.as_deref().unwrap_or(&agent.model);
        require!(request.model().as_str() == model, -, "{id} called {}, and is on {model}", request.model().as_str());
        self.tried.insert(request.model().as_str());
        if request.is_compaction() {
            require!(self.must_compact || has_window, -, "{id} was compacted for no reason");
            return self.summarises(id, request);
        }
        require!(!self.must_compact, -, "{id} sent again what had overflowed");
        let now = request.messages();
        if let Some(before) = self.sent.replace(request) {
            // What a provider has cached must still begin the request. Only the last text may have grown.
            let kept = before.messages().split_last().map_or(&[][..], |(_, it)| it);
            require!(
                now.len() > kept.len() && now.starts_with(kept),
                G8,
                "the thread of {id} was rewritten"
            );
            require!(before.tools().eq(request.tools()), -, "the tools of {id} changed");
        }
        let unshown = self
            .files
            .drain(..)
            .find(|file| !request.attachments().any(|it| it.sha256() == file.sha256()));
        require!(unshown.is_none(), G2, "the model of {id} was not sent the file {unshown:?}");
        let seen = texts(now);
        let lost = self.added.drain(..).find(|added| !seen.iter().any(|it| it.contains(added)));
        require!(
            lost.is_none(),
            G8,
            "the model of {id} was not sent {lost:?}, which is in its thread"
        );
        Ok(())
    }

    /// A summary is asked for in a way that the provider's cache serves, or else with as much of the thread as fits.
    fn summarises(&self, id: AgentId, request: &Request) -> Verdict {
        let Some(before) = self.sent.filter(|_| self.attempt == 1) else { return Ok(()) };
        let bytes = |texts: &[&str]| texts.iter().map(|it| it.len()).sum::<usize>();
        let (whole, sent) = (
            bytes(&texts(before.messages())) + bytes(&self.added),
            bytes(&texts(request.messages())),
        );
        let is_in_place = request.system() == before.system();
        require!(!is_in_place || self.overflows == 0, -, "{id} asked for a summary of what had just overflowed, whole");
        let first = texts(before.messages()).first().and_then(|it| it.get(..4)).unwrap_or_default();
        let has_task = texts(request.messages()).iter().any(|it| it.contains(first));
        require!(has_task || self.overflows > 1 || whole < 1_000, -, "{id} asked for a summary of {sent} bytes, without its task");
        Ok(())
    }

    fn failed(&mut self, id: AgentId, error: &ModelError, now: Timestamp, runs: &Runs) -> Verdict {
        require!(is_hopeless(error, self.failing_since.unwrap_or(now), now, runs), -, "{id} gave up an outage within retry_window");
        let could_wait =
            self.attempt == 1 && error.retry_after.is_none() && !runs.limits.retry_window.is_zero();
        require!(!could_wait || error.kind != Kind::Unreachable, -, "{id} tried only once to reach its provider");
        self.must_compact = error.kind == Kind::ContextOverflow;
        self.overflows += u32::from(self.must_compact);
        self.error = Some(error.kind);
        Ok(())
    }

    fn gave_up(&self, id: AgentId, agent: &Agent, has_fallbacks: bool) -> Verdict {
        match self.error {
            Some(Kind::ContextOverflow) if !agent.is_remote() => {
                let is_long = self.sent.is_some_and(|it| it.messages().len() > 2);
                require!(!is_long || self.overflows == MOST_OVERFLOWS + 1, -, "{id} failed on an overflow that a compaction could mend");
            }
            Some(Kind::Unavailable | Kind::Stalled | Kind::Unreachable | Kind::AccountSpent)
                if has_fallbacks =>
            {
                let others = FALLBACKS
                    .iter()
                    .filter(|(model, _)| *model == agent.model)
                    .flat_map(|(_, it)| *it);
                let untried = others.into_iter().find(|&it| !self.tried.contains(it));
                require!(untried.is_none(), -, "{id} failed, and never tried {untried:?}");
            }
            _ => {}
        }
        Ok(())
    }
}

impl<'a> Models<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        Self {
            case,
            calls: case.calls_by_seq(),
            threads: BTreeMap::new(),
            given_up: BTreeSet::new(),
        }
    }
}

impl Check for Models<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        // A fork goes on from its parent's last request, so that the provider's cache serves it.
        if let (EventKind::AgentSpawned(origin), Some(id)) = (&event.kind, event.agent)
            && let Some(parent) = origin.parent.filter(|_| origin.fork)
        {
            let sent = self.threads.get(&parent).and_then(|it| it.sent);
            self.threads.insert(id, Thread { sent, ..Thread::default() });
        }
        // The log's own copy, which lives as long as the requests do.
        let stored = usize::try_from(event.seq - 1).ok().and_then(|it| self.case.log.get(it));
        let (Some((id, agent, _)), Some(event)) =
            (runs.of(event).filter(|_| self.case.past == 0), stored)
        else {
            return Ok(());
        };
        let (thread, script) = (self.threads.entry(id).or_default(), self.case.script);
        match &event.kind {
            EventKind::ModelRequested { attempt, .. } => {
                thread.attempt = *attempt;
                match self.calls.get(&event.seq) {
                    Some(call) => thread.requested(
                        id,
                        agent,
                        &call.request,
                        script.has(Feature::Window) || script.has(Feature::Rates),
                    )?,
                    // A crash, or the provider's rates, kept it from being sent.
                    None => thread.tried.extend(FALLBACKS.iter().map(|(model, _)| *model)),
                }
            }
            EventKind::ModelReplied(reply) => {
                *thread =
                    Thread { sent: thread.sent, added: vec![&reply.text], ..Thread::default() };
            }
            EventKind::MailRead { text, messages, files_shown, .. } => {
                let sent = self.case.log.iter().filter(|it| matches!(&it.kind, EventKind::MessageSent(it) if messages.contains(&it.id)));
                thread.files.extend(
                    sent.flat_map(|it| it.kind.attachments())
                        .take(files_shown.map_or(usize::MAX, |it| it as usize)),
                );
                thread.added.push(text);
            }
            EventKind::AgentReminded { text, .. } | EventKind::AgentBriefed { text, .. } => {
                thread.added.push(text);
            }
            EventKind::ToolFinished { result, .. } => {
                thread.added.push(&result.content);
                thread.files.extend(&result.attachments);
            }
            EventKind::ThreadCompacted { summary, .. } => {
                (thread.sent, thread.added, thread.files, thread.must_compact) =
                    (None, vec![&**summary], Vec::new(), false);
            }
            EventKind::ModelRetrying { error, .. } => {
                require!(!matches!(error.kind, Kind::Rejected | Kind::ContextOverflow), -, "{id} tried again what was refused");
                thread.failing_since.get_or_insert(event.at);
                thread.retried = Some(error);
            }
            EventKind::ModelFailed { error, .. } => thread.failed(id, error, event.at, runs)?,
            EventKind::ModelRerouted { from, to, cause, .. } => {
                let began = self.case.log.first().map_or(event.at, |it| it.at);
                let is_early = cause.is_some()
                    && self.given_up.insert(from.as_str())
                    && thread.retried.is_some_and(|it| !is_hopeless(it, began, event.at, runs));
                require!(!is_early, -, "{id} left its model before anyone had waited for it");
                require!(from != to, -, "{id} fell back to the model that it was on");
                require!(script.has(Feature::Fallback) || to.as_str() == agent.model, -, "{id} went to {}, and has no fallback", to.as_str());
            }
            EventKind::RunFinished { outcome, .. } => {
                if matches!(outcome.status, Status::Failed { failure: Failure::Provider, .. }) {
                    thread.gave_up(
                        id,
                        agent,
                        script.has(Feature::Fallback) && !script.has(Feature::Settings),
                    )?;
                }
                *thread = Thread {
                    sent: thread.sent,
                    added: std::mem::take(&mut thread.added),
                    ..Thread::default()
                };
            }
            _ => {}
        }
        Ok(())
    }
}
