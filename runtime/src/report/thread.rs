//! One agent's thread, as the page shows it.

use std::time::Duration;

use super::history::Agent;
use super::words;
use crate::event::EventKind;

/// Past these, `deputize show` has the rest.
const MAX_ENTRIES: usize = 400;
const MAX_CHARACTERS: usize = 8_000;

#[derive(Debug)]
pub(crate) struct Thread {
    pub(super) anchor: String,
    pub(super) title: String,
    pub(super) facts: String,
    pub(super) entries: Vec<Entry>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) style: &'static str,
    pub(super) heading: String,
    pub(super) at: String,
    pub(super) text: String,
}

/// An entry that has not been copied yet, since most of a long thread is left out.
struct Draft<'a>(&'static str, String, &'a str);

impl Thread {
    pub(super) fn of(agent: &Agent) -> Self {
        let timed = |(at, kind)| {
            drafts(kind).into_iter().chain(attached(kind)).map(move |draft| (at, draft))
        };
        let mut all: Vec<_> =
            agent.events.iter().map(|(at, kind)| (*at, kind)).flat_map(timed).collect();
        if let Some(extra @ 1..) = all.len().checked_sub(MAX_ENTRIES) {
            let (start, note) =
                (MAX_ENTRIES / 2, format!("{} entries are left out", words::number(extra)));
            let at = all.get(start).map_or(Duration::ZERO, |(at, _)| *at);
            all.splice(start..start + extra, [(at, Draft("note", note, ""))]);
        }
        let entry = |(at, Draft(style, heading, text))| Entry {
            style,
            heading,
            at: words::time(at),
            text: words::start_of(text, MAX_CHARACTERS),
        };
        let origin = &agent.origin;
        let model = origin.model.as_ref().map_or("no model", |model| model.as_str());
        let (tokens, cost) = (words::number(agent.usage.total()), words::cost(agent.usage));
        Self {
            anchor: agent.anchor(),
            title: origin.label().to_string(),
            facts: format!(
                "{} · {} · {model} · {tokens} tokens · cost {cost}",
                agent.id, origin.definition
            ),
            entries: all.into_iter().map(entry).collect(),
        }
    }
}

fn attached(kind: &EventKind) -> impl Iterator<Item = Draft<'_>> {
    kind.attachments()
        .iter()
        .map(|it| Draft("note", format!("Attached: {}", it.media_type()), it.name()))
}

fn drafts(kind: &EventKind) -> Vec<Draft<'_>> {
    vec![match kind {
        EventKind::AgentSpawned(origin) if origin.parent.is_some() => {
            Draft("mail", "Task".into(), &origin.task)
        }
        EventKind::MailRead { text, .. } => Draft("mail", "Mail".into(), text),
        EventKind::ModelReplied(reply) => {
            let text = Some(Draft("reply", "Reply".into(), &reply.text))
                .filter(|_| !reply.text.is_empty());
            let calls = reply
                .calls
                .iter()
                .map(|it| Draft("call", format!("Calls {}", it.name), &it.arguments));
            return text.into_iter().chain(calls).collect();
        }
        EventKind::ToolFinished { result, .. } => {
            let style = if result.is_error { "fault" } else { "result" };
            Draft(style, format!("From {}", result.name), &result.content)
        }
        EventKind::ModelRetrying { error, delay, .. } => {
            Draft("fault", format!("Retrying in {}", words::time(*delay)), &error.message)
        }
        EventKind::AgentReminded { text, .. } => Draft("mail", "Reminder".into(), text),
        EventKind::ThreadCompacted { summary, .. } => Draft("mail", "Compacted".into(), summary),
        EventKind::AgentRestarted { cause, .. } => Draft("fault", "Restarted".into(), cause),
        EventKind::Warning { message, .. } => Draft("fault", "Warning".into(), message),
        EventKind::RunFinished { outcome, .. } => {
            let style = if outcome.status.is_abnormal() { "fault" } else { "note" };
            Draft(style, format!("The run {}", outcome.status), "")
        }
        _ => return Vec::new(),
    }]
}
