//! Each request that a model answered, held against all that was accepted for it.

use std::collections::{BTreeMap, VecDeque};

use super::super::ledger::ModelCall;
use super::super::script::{FORGED_TAG, MESSAGE_FILLER, marks};
use super::runs::Runs;
use super::{Case, Check, Verdict, require};
use crate::event::{Event, EventKind, MessageId};
use crate::model::{Message, Request};
use crate::{AgentId, Outcome, Party, Status};

pub(super) struct Mail<'a> {
    case: Case<'a>,
    calls: BTreeMap<u64, &'a ModelCall>,
    readers: BTreeMap<AgentId, Reader>,
}

#[derive(Default)]
struct Reader {
    /// The marks of the messages that its model has yet to see, in order.
    messages: VecDeque<(MessageId, String)>,
    /// The filler of those, less what it has seen. `None` once a message has gone back, perhaps half read.
    filler: Option<usize>,
    /// The marks of messages that it may or may not see: those that went back half read, and a first that was cut.
    partly_seen: Vec<String>,
    is_in_mid_message: bool,
    /// The messages of its first mail.
    first_mail: Option<Box<[MessageId]>>,
    /// Who has ended that it has yet to hear of, and the first mark of what each said.
    news: Vec<(String, Option<String>)>,
    /// How many of its own messages have come back, that it has yet to hear of.
    returns: usize,
    has_answered: bool,
    /// The marks of the reports that its run has given.
    reports: Vec<String>,
    /// The marks of what it said while work of its own was live or unread.
    asides: Vec<String>,
    unread_news: UnreadNews,
}

/// Whether work of an agent's own has ended that it has not read of.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum UnreadNews {
    #[default]
    None,
    Perhaps,
    Certain,
}

/// The texts that a request has for the first time.
fn fresh(request: &Request, has_answered: bool) -> Vec<&str> {
    let messages = request.messages();
    let start = messages
        .iter()
        .rposition(|it| matches!(it, Message::Assistant(_)))
        .map_or(usize::from(has_answered), |at| at + 1);
    let mut texts = Vec::new();
    for message in messages.iter().skip(start) {
        match message {
            Message::User(text) if !text.starts_with("<conversation-summary>") => {
                texts.push(&**text);
            }
            Message::ToolResults(results) => texts.extend(results.iter().map(|it| &*it.content)),
            _ => {}
        }
    }
    texts
}

/// A text without the reader's own messages that came back.
fn without_returns(text: &str) -> impl Iterator<Item = &str> {
    let mut pieces = text.split("<message-returned");
    pieces
        .next()
        .into_iter()
        .chain(pieces.filter_map(|it| Some(it.split_once("</message-returned>")?.1)))
}

impl Reader {
    fn answered(&mut self, id: AgentId, request: &Request) -> Verdict {
        // What a fork begins with is its parent's.
        let is_inherited = request.origin().fork && !self.has_answered;
        let texts = fresh(request, std::mem::replace(&mut self.has_answered, true));
        let task = &*request.origin().task;
        let own = if is_inherited {
            texts.iter().position(|&it| it.starts_with(task)).unwrap_or(1)
        } else {
            0
        };
        for text in texts.into_iter().skip(own) {
            require!(!text.contains(FORGED_TAG), G11, "{id} was sent a forged tag");
            self.returns = self.returns.saturating_sub(text.matches("<message-returned").count());
            for piece in without_returns(text) {
                for mark in
                    marks(piece, 'm').filter(|it| !self.partly_seen.iter().any(|mark| mark == it))
                {
                    let next = self.messages.pop_front().map(|(_, mark)| mark);
                    require!(
                        next.as_deref() == Some(mark),
                        G2,
                        "{id} was sent the message {mark}, but was due {next:?}"
                    );
                }
                if let Some(due) = &mut self.filler {
                    let seen = piece.matches(MESSAGE_FILLER).count();
                    require!(seen <= *due, G2, "{id} was sent part of a message twice");
                    *due -= seen;
                }
            }
            for notification in text.split("<task-id>").skip(1) {
                let of = notification.split('<').next().unwrap_or_default();
                let has_text = |(who, mark): &(String, Option<String>)| {
                    who == of && marks(notification, 'r').any(|it| Some(it) == mark.as_deref())
                };
                let is_blank = |(who, mark): &(String, Option<String>)| who == of && mark.is_none();
                let place = self
                    .news
                    .iter()
                    .position(has_text)
                    .or_else(|| self.news.iter().position(is_blank));
                require!(
                    place.is_some(),
                    G1,
                    "{id} was told of an outcome of {of} that it was not due, or without its text"
                );
                self.news.remove(place.unwrap_or_default());
            }
        }
        Ok(())
    }

    fn finished(&mut self, id: AgentId, outcome: &Outcome) -> Verdict {
        let reports = std::mem::take(&mut self.reports);
        if outcome.status.is_abnormal() {
            return Ok(());
        }
        require!(
            self.messages.is_empty(),
            G2,
            "the model of {id} never answered the messages {:?}",
            self.messages
        );
        require!(
            self.filler.is_none_or(|it| it == 0),
            G2,
            "the model of {id} never saw the whole of a message"
        );
        require!(
            self.news.is_empty(),
            G1,
            "the model of {id} never answered the outcomes {:?}",
            self.news
        );
        require!(self.returns == 0, G2, "the model of {id} never heard that its message came back");
        let aside =
            self.asides.iter().find(|&aside| marks(&outcome.text, 'r').any(|it| it == aside));
        require!(
            aside.is_none() || reports.is_empty() || outcome.status != Status::Completed,
            G1,
            "the outcome of {id} has {aside:?}, which it said while it waited"
        );
        let lost = reports.iter().find(|&report| !marks(&outcome.text, 'r').any(|it| it == report));
        require!(
            lost.is_none() || outcome.status != Status::Completed,
            G1,
            "the outcome of {id} has lost its report {lost:?}"
        );
        Ok(())
    }
}

impl<'a> Mail<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        Self { case, calls: case.calls_by_seq(), readers: BTreeMap::new() }
    }

    fn tell(&mut self, owner: Party, of: &impl ToString, outcome: &Outcome) {
        if let Some(owner) = owner.agent().and_then(|it| self.readers.get_mut(&it)) {
            owner.news.push((of.to_string(), marks(&outcome.text, 'r').next().map(String::from)));
        }
    }
}

impl Check for Mail<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let Some(id) = event.agent.filter(|_| event.seq > self.case.past) else { return Ok(()) };
        // Those of a branch's past have mail that the ledger did not see go in.
        if matches!(event.kind, EventKind::AgentSpawned(_)) {
            self.readers.insert(id, Reader { filler: Some(0), ..Reader::default() });
        }
        let run = runs.of(event).map(|(.., run)| run);
        match &event.kind {
            EventKind::RunFinished { owner, outcome, .. } => self.tell(*owner, &id, outcome),
            EventKind::CommandFinished { owner, command, outcome, .. } => {
                self.tell(*owner, command, outcome);
            }
            EventKind::MessageReturned(it) => it
                .from
                .agent()
                .and_then(|it| self.readers.get_mut(&it))
                .into_iter()
                .for_each(|it| it.returns += 1),
            _ => {}
        }
        if let EventKind::RunFinished { owner: Party::Agent(owner), .. }
        | EventKind::CommandFinished { owner: Party::Agent(owner), .. } = event.kind
        {
            self.readers.entry(owner).and_modify(|it| {
                it.unread_news = it.unread_news.max(if runs.is_in_foreground(event) {
                    UnreadNews::Perhaps
                } else {
                    UnreadNews::Certain
                });
            });
        }
        let Some(reader) = self.readers.get_mut(&id) else { return Ok(()) };
        match &event.kind {
            EventKind::MessageSent(envelope) => {
                reader.messages.extend(
                    marks(&envelope.body, 'm').next().map(|mark| (envelope.id, mark.into())),
                );
                reader.filler =
                    reader.filler.map(|it| it + envelope.body.matches(MESSAGE_FILLER).count());
            }
            EventKind::MessageReturned(envelope) => {
                let returned = reader.messages.iter().position(|(id, _)| *id == envelope.id);
                let mark = returned.and_then(|at| reader.messages.remove(at)).map(|(_, mark)| mark);
                reader.partly_seen.extend(mark.filter(|_| reader.is_in_mid_message));
                reader.is_in_mid_message = false;
                reader.filler = None;
            }
            EventKind::MailRead { messages, left, .. } => {
                reader.first_mail.get_or_insert_with(|| messages.clone());
                reader.unread_news = reader.unread_news.min(if left.is_some() {
                    UnreadNews::Perhaps
                } else {
                    UnreadNews::None
                });
                reader.is_in_mid_message = left.is_some();
            }
            EventKind::ThreadCompacted { first_chars, unread, .. } => {
                // The first message is the only one that a compaction cuts, and the model is told so.
                if first_chars.is_some() && id == AgentId::MAIN {
                    let is_cut = |(it, _): &(MessageId, String)| {
                        reader.first_mail.as_ref().is_some_and(|first| first.contains(it))
                    };
                    let (cut, whole): (VecDeque<_>, _) =
                        reader.messages.drain(..).partition(is_cut);
                    (reader.messages, reader.filler) = (whole, None);
                    reader.partly_seen.extend(cut.into_iter().map(|(_, mark)| mark));
                }
                if unread.as_ref().is_some_and(|it| !it.runs.is_empty() || !it.commands.is_empty())
                {
                    reader.unread_news = reader.unread_news.max(UnreadNews::Perhaps);
                }
            }
            EventKind::ModelReplied(reply) => {
                let Some(ModelCall { request, .. }) =
                    run.and_then(|it| self.calls.get(&it.request))
                else {
                    return Ok(());
                };
                reader.answered(id, request)?;
                let is_report = id != AgentId::MAIN
                    && reply.calls.is_empty()
                    && request.reply_schema().is_none();
                if request.reply_schema().is_some() {
                    reader.reports.clear();
                } else if is_report && reader.unread_news == UnreadNews::None && !runs.owns_work(id)
                {
                    reader.reports.extend(marks(&reply.text, 'r').map(String::from));
                } else if is_report
                    && (reader.unread_news == UnreadNews::Certain || runs.owns_work(id))
                {
                    reader.asides.extend(marks(&reply.text, 'r').map(String::from));
                }
            }
            EventKind::RunFinished { outcome, .. } => reader.finished(id, outcome)?,
            _ => {}
        }
        Ok(())
    }
}
