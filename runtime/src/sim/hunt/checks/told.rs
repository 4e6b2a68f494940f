//! What the runtime itself tells a model: who a message is from, what its worktree lacks, what form its answer must
//! have, and after a compaction or a retry, what it was asked and whom it has at work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deputize_actors::protocol::Reminder;

use super::super::ledger::ModelCall;
use super::runs::Runs;
use super::{Case, Check, Verdict, require};
use crate::event::{Event, EventKind, MessageId};
use crate::model::{Message, Request};
use crate::{AgentId, AgentState, Attachment, Party};

pub(super) struct Told<'a> {
    case: Case<'a>,
    calls: BTreeMap<u64, &'a ModelCall>,
    senders: BTreeMap<MessageId, Party>,
    /// The mark of the mail that began each live run.
    requests: BTreeMap<AgentId, String>,
    /// The files that tools gave each since its last reply, and that the host has not been warned of.
    files: BTreeMap<AgentId, Vec<Attachment>>,
    /// Those whose worktree lacks something that they have not heard of.
    unwarned: BTreeSet<AgentId>,
    /// Each owner, and a delegate of its own that the host has retried and that it has not heard of.
    retried: BTreeSet<(AgentId, String)>,
    /// Those whose present task came with a schema.
    typed: BTreeSet<AgentId>,
}

/// One that is near enough to the start for no compaction to cut it off.
fn first_mark(text: &str) -> Option<String> {
    let (before, rest) = text.split_once('#')?;
    let (mark, _) = rest.split_once('#').filter(|_| before.len() < 500)?;
    Some(format!("#{mark}#"))
}

fn says(request: &Request, mark: &str) -> bool {
    request.messages().iter().any(|it| matches!(it, Message::User(text) if text.contains(mark)))
}

fn address(party: Party, runs: &Runs) -> String {
    let name = party.agent().and_then(|it| runs.agents.get(&it)?.origin.name.as_ref());
    name.map_or_else(|| party.to_string(), Arc::to_string)
}

fn restates(id: AgentId, summary: &str, runs: &Runs) -> Verdict {
    let lines = summary.split_once("<delegates>").unwrap_or_default().1;
    for (&other, agent) in &runs.agents {
        let is_its_own = agent.origin.parent == Some(id) && agent.state != AgentState::Closed
            || runs.owner_of(other) == Some(Party::Agent(id));
        require!(lines.contains(&format!("\n{other} ")) == is_its_own, -, "the summary of {id} is wrong about {other}");
    }
    for (command, &started) in &runs.commands {
        require!(summary.contains(&format!("\n{command} (")) == (started == (id, true)), -, "the summary of {id} is wrong about {command}");
    }
    Ok(())
}

impl<'a> Told<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let (senders, requests, files, unwarned, retried, typed) = Default::default();
        Self {
            case,
            calls: case.calls_by_seq(),
            senders,
            requests,
            files,
            unwarned,
            retried,
            typed,
        }
    }

    fn names_senders(&self, id: AgentId, read: &[MessageId], text: &str, runs: &Runs) -> Verdict {
        let senders = read.iter().filter_map(|it| self.senders.get(it).copied());
        // The host is the coordinator's user, whose words have no envelope.
        let due = senders.filter(|&from| (from, id) != (Party::Host, AgentId::MAIN));
        let named = text.split("<message from=\"").skip(1).filter_map(|it| it.split('"').next());
        require!(
            due.map(|it| address(it, runs)).eq(named),
            G11,
            "{id} was misinformed of who wrote to it"
        );
        Ok(())
    }

    fn requested(&self, id: AgentId, request: &Request) -> Verdict {
        require!(!self.unwarned.contains(&id), -, "{id} was not told what its worktree lacks");
        require!(self.retried.iter().all(|it| it.0 != id), -, "{id} was not told that its delegates run again");
        let has_schema = request.reply_schema().is_some();
        require!(id != AgentId::MAIN || has_schema == self.typed.contains(&id), -, "{id} was misinformed of its answer's schema");
        let forgotten = self.requests.get(&id).filter(|mark| !says(request, mark));
        require!(forgotten.is_none(), G8, "{id} no longer has its request {forgotten:?}");
        let is_sent =
            |file: &Attachment| request.attachments().any(|it| it.sha256() == file.sha256());
        require!(
            self.files.get(&id).is_none_or(|it| it.iter().all(is_sent)),
            G2,
            "{id} lost a file unseen, with no warning"
        );
        Ok(())
    }
}

impl Check for Told<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let Some(id) = event.agent.filter(|_| self.case.past == 0 && self.case.is_our_team) else {
            return Ok(());
        };
        match &event.kind {
            EventKind::MessageSent(it) => {
                self.senders.insert(it.id, it.from);
                let is_task =
                    !runs.is_busy(id) && (id != AgentId::MAIN || it.from.agent().is_none());
                if it.schema.is_some() {
                    self.typed.insert(id);
                } else if is_task {
                    self.typed.remove(&id);
                }
            }
            &EventKind::RunQueued {
                owner: Party::Agent(owner), started_by: Party::Host, ..
            } => {
                self.retried.insert((owner, address(Party::Agent(id), runs)));
            }
            EventKind::AgentReminded { reason: Reminder::Retry, text, .. } => {
                self.retried.retain(|(owner, delegate)| *owner != id || !text.contains(delegate));
            }
            EventKind::MailRead { messages, text, left, .. } => {
                require!(!text.is_empty(), G8, "{id} read an empty mailbox");
                if left.is_none_or(|it| it.read_bytes == 0) {
                    self.names_senders(id, messages, text, runs)?;
                }
                if runs.of(event).is_some_and(|(.., run)| run.requests == 0) {
                    self.requests.remove(&id);
                    self.requests.extend(first_mark(text).map(|mark| (id, mark)));
                } else if left.is_some() {
                    // A compaction may have put it back, behind mail that is read first.
                    self.requests.remove(&id);
                }
            }
            EventKind::ThreadCompacted { summary, .. } => restates(id, summary, runs)?,
            EventKind::ToolFinished { result, .. } => {
                self.files.entry(id).or_default().extend(result.attachments.iter().cloned());
            }
            EventKind::ModelReplied(_) | EventKind::Warning { .. } => _ = self.files.remove(&id),
            EventKind::WorktreeOpened(it) if !it.lacks.is_empty() => _ = self.unwarned.insert(id),
            EventKind::AgentReminded { reason: Reminder::Worktree, .. } => {
                require!(self.unwarned.remove(&id), -, "{id} was told of its worktree without cause");
            }
            EventKind::ModelRequested { compaction: false, .. } => {
                if let Some(call) = self.calls.get(&event.seq) {
                    self.requested(id, &call.request)?;
                }
            }
            EventKind::RunFinished { .. } => _ = self.requests.remove(&id),
            _ => {}
        }
        Ok(())
    }
}
