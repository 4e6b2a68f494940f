//! A thread is compacted when it nears its window and not before, and mail is cut or held back no more than it
//! must be.

use std::collections::BTreeMap;

use super::super::feature::Feature;
use super::super::ledger::ModelCall;
use super::super::models::windows;
use super::runs::{Agent, Runs};
use super::{Case, Check, Verdict, require};
use crate::event::{Event, EventKind, MessageId};
use crate::{AgentId, AgentState, Party, RunId};

/// No result is cut shorter than this, and no mail is given less room than that.
const LEAST_RESULT: usize = 100;
const LEAST_ROOM: usize = 1_000;
/// More than the tags and notes around any one text.
const WRAPPING: usize = 400;

pub(super) struct Room<'a> {
    calls: BTreeMap<u64, &'a ModelCall>,
    is_checked: bool,
    /// In tokens.
    window: Option<usize>,
    readers: BTreeMap<AgentId, Reader>,
    message_bytes: BTreeMap<MessageId, usize>,
}

#[derive(Default)]
struct Reader {
    /// What has happened since its last reply, unless a compaction has followed that.
    step: Option<Step>,
    has_overflowed: bool,
    /// The length of each result that it has yet to read.
    news: BTreeMap<RunId, usize>,
    /// Whether it may have mail whose size is not followed here.
    has_other_mail: bool,
}

#[derive(Default)]
struct Step {
    /// What the provider counted.
    tokens: usize,
    /// The bytes of the reply if it called tools, of their results, and of all that has followed it.
    calls: Option<usize>,
    results: usize,
    added: usize,
    /// Whether it has more that is not counted here: files, or what a fork began with.
    is_unknown: bool,
}

impl Step {
    fn least_tokens(&self) -> usize {
        self.tokens + self.results / 4
    }

    fn most_tokens(&self) -> usize {
        if self.is_unknown { usize::MAX / 2 } else { self.tokens + self.added / 4 }
    }
}

fn count(tokens: u64) -> usize {
    tokens.try_into().unwrap_or(usize::MAX)
}

fn is_near(window: usize, tokens: usize, mail_bytes: usize) -> bool {
    tokens + (mail_bytes / 4).min(window / 5 * 2) >= window / 5 * 4
}

fn room(window: Option<usize>, tokens: usize) -> usize {
    let free = |window: usize| 3 * (window / 5 * 4).saturating_sub(tokens).max(window / 5);
    window.map_or(usize::MAX, free).max(LEAST_ROOM)
}

/// The lengths that results in a text were cut to.
fn cuts(text: &str) -> Vec<usize> {
    text.split("[Cut at ").skip(1).filter_map(|it| it.split(' ').next()?.parse().ok()).collect()
}

/// Results that come together share four times `max_result_chars`.
fn shares_fairly(text: &str, among: usize, floor: usize, runs: &Runs) -> bool {
    let (most, cuts) = ((runs.limits.max_result_chars as usize).max(LEAST_RESULT), cuts(text));
    let fair = (4 * most / among.max(1)).clamp(LEAST_RESULT, most).min(floor);
    let mut results = text.split("<result>").skip(1).filter_map(|it| it.split("</result>").next());
    results.all(|it| it.len() <= most + WRAPPING)
        && cuts.iter().all(|&cut| {
            (fair..=most).contains(&cut) && (cut == LEAST_RESULT || cut * cuts.len() <= 4 * most)
        })
}

impl<'a> Room<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let window = case.script.has(Feature::Window).then(|| count(windows(case.script).0));
        let (readers, message_bytes) = Default::default();
        Self {
            calls: case.calls_by_seq(),
            is_checked: case.past == 0 && case.is_our_team,
            window,
            readers,
            message_bytes,
        }
    }

    fn mail_bytes(&self, agent: &Agent, reader: &Reader, runs: &Runs) -> usize {
        let messages = agent.unread.iter().filter_map(|it| self.message_bytes.get(it));
        let most = runs.limits.max_result_chars as usize;
        let news = reader.news.values().map(|&it| it.min(most) + WRAPPING);
        messages.map(|it| it + LEAST_RESULT).chain(news).sum()
    }

    fn judge(&self, event: &Event, runs: &Runs) -> Verdict {
        let Some((id, agent, run)) = runs.of(event).filter(|(_, it, _)| !it.is_remote()) else {
            return Ok(());
        };
        let Some(reader) = self.readers.get(&id) else { return Ok(()) };
        let mail = self.mail_bytes(agent, reader, runs);
        match (&event.kind, &reader.step) {
            (EventKind::ModelRequested { compaction: true, attempt, .. }, step)
                if !reader.has_overflowed =>
            {
                let mail = if reader.has_other_mail { usize::MAX } else { mail };
                let near = |(window, step): (_, &Step)| is_near(window, step.most_tokens(), mail);
                require!(self.window.zip(step.as_ref()).is_some_and(near), -, "{id} was compacted with room to spare");
                // While the thread fits, it is summarised in place, which the provider's cache serves.
                let is_plain_text =
                    self.calls.get(&event.seq).is_some_and(|it| it.request.messages().len() == 1);
                let fits = |(window, step): (usize, &Step)| step.most_tokens() <= window / 20 * 19;
                require!(!is_plain_text || *attempt > 1 || !self.window.zip(step.as_ref()).is_some_and(fits), -, "{id} was summarised at full price");
            }
            (
                EventKind::ModelRequested { compaction: false, .. } | EventKind::MailRead { .. },
                Some(step),
            ) => {
                // The host's retry gives an agent its mail before it runs.
                let is_due = agent.state == AgentState::Running
                    && self.window.is_some_and(|it| is_near(it, step.least_tokens(), mail));
                require!(!is_due, -, "{id} was not compacted near its window");
                self.fits(id, &event.kind, (reader, step), mail, runs)?;
            }
            (EventKind::ThreadCompacted { kept, .. }, Some(step)) if !reader.has_overflowed => {
                let fits =
                    |(window, calls)| calls + step.added <= window * 5 / 8 && !step.is_unknown;
                require!(*kept >= 2 || !self.window.zip(step.calls).is_some_and(fits), -, "{id} lost results that it had not answered, and had room for");
            }
            (EventKind::ToolFinished { result, .. }, _)
                if result.content.starts_with("<task-result>") =>
            {
                let among = run.replies.last().map_or(1, |it| it.calls.len());
                require!(shares_fairly(&result.content, among, usize::MAX, runs), -, "{id} got too much or too little of a result");
            }
            _ => {}
        }
        Ok(())
    }

    fn fits(
        &self,
        id: AgentId,
        read: &EventKind,
        (reader, step): (&Reader, &Step),
        mail: usize,
        runs: &Runs,
    ) -> Verdict {
        let EventKind::MailRead {
            text, messages, runs: ended, commands, left, files_shown, ..
        } = read
        else {
            return Ok(());
        };
        let results = ended.len() + commands.len();
        let most_room = room(self.window, step.least_tokens());
        let least_room =
            if reader.has_overflowed { 0 } else { room(self.window, step.most_tokens()) };
        // One notification is read whatever its size.
        let can_be_cut = results == 0 || results + messages.len() > 1;
        let has_notes = files_shown.is_some() || text.contains("<message-returned");
        require!(!can_be_cut || has_notes || text.len() <= most_room.saturating_add(WRAPPING), -, "{id} read {} bytes of mail, with room for {most_room}", text.len());

        let is_plain = !reader.has_other_mail && reader.news.is_empty();
        if let Some(left) = left {
            let items = messages.len() + left.items as usize;
            let is_short = left.read_bytes > 0 && text.len() < least_room;
            let all_fits =
                least_room == usize::MAX || is_plain && mail + items * LEAST_RESULT < least_room;
            require!(!is_short && !all_fits, -, "{id} had mail held back that there was room for");
            return Ok(());
        }
        let all_fits = least_room == usize::MAX || !reader.has_other_mail && mail <= least_room;
        let floor = if all_fits { usize::MAX } else { LEAST_ROOM / 2 };
        require!(shares_fairly(text, results, floor, runs), -, "{id} read too much or too little of its results");
        Ok(())
    }

    fn follow(&mut self, event: &Event, runs: &Runs) {
        let Some(id) = event.agent else { return };
        let told = match &event.kind {
            EventKind::RunFinished { run, owner: Party::Agent(owner), outcome, .. }
                if !runs.is_in_foreground(event) =>
            {
                self.readers.entry(*owner).or_default().news.insert(*run, outcome.text.len());
                None
            }
            EventKind::CommandFinished { owner, .. } => owner.agent(),
            EventKind::MessageReturned(it) => it.from.agent(),
            EventKind::MessageSent(it) => {
                self.message_bytes.insert(it.id, it.body.len());
                (!it.attachments.is_empty()).then_some(id)
            }
            EventKind::ThreadCompacted { unread: Some(_), .. } => Some(id),
            _ => None,
        };
        if let Some(told) = told {
            self.readers.entry(told).or_default().has_other_mail = true;
        }
        self.readers.entry(id).or_default().follow(&event.kind);
    }
}

impl Reader {
    fn follow(&mut self, kind: &EventKind) {
        match (kind, &mut self.step) {
            (EventKind::ModelReplied(reply), step) => {
                let arguments: usize = reply.calls.iter().map(|it| it.arguments.len()).sum();
                let calls = (!reply.calls.is_empty()).then_some(reply.text.len() + arguments);
                *step = Some(Step { tokens: count(reply.usage.total()), calls, ..Step::default() });
            }
            (EventKind::ToolFinished { result, .. }, Some(step)) => {
                step.results += result.content.len();
                step.added += result.content.len();
                step.is_unknown |= !result.attachments.is_empty();
            }
            (EventKind::AgentReminded { text, .. }, Some(step)) => step.added += text.len(),
            (EventKind::MailRead { text, runs, left, .. }, step) => {
                if let Some(step) = step {
                    step.added += text.len();
                    step.is_unknown |= self.has_other_mail;
                }
                self.news.retain(|run, _| !runs.contains(run));
                self.has_other_mail &= left.is_some();
            }
            (EventKind::AgentSpawned(origin), step) if origin.fork => {
                *step = Some(Step { is_unknown: true, ..Step::default() });
            }
            (EventKind::ThreadCompacted { .. }, step) => *step = None,
            (EventKind::ModelFailed { .. }, _) => self.has_overflowed = true,
            (EventKind::RunFinished { .. }, _) => {
                self.has_other_mail |= !std::mem::take(&mut self.news).is_empty();
                self.has_overflowed = false;
            }
            _ => {}
        }
    }
}

impl Check for Room<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        if self.is_checked {
            self.judge(event, runs)?;
            self.follow(event, runs);
        }
        Ok(())
    }
}
