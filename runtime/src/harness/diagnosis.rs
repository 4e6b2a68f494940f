//! What a trial's log shows of how its team worked.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::event::{Event, EventKind};
use crate::model::Reply;
use crate::{AgentId, Party, RunId, Status};

/// Signs of waste in a trial, or their means over several. None of them changes a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Calls that another agent had made already with the same result, and tasks that had been delegated already.
    pub repeated_work: f64,
    /// Answers of delegates that no model was shown and replied to.
    pub unread_results: f64,
    /// Calls that were refused, by a rule or a limit or for their arguments.
    pub refused_calls: f64,
    /// Calls that their agent had made twice already with the same result.
    pub loops: f64,
    /// The coordinator's share of the tokens, from 0 to 1.
    pub coordinator_share: f64,
}

impl Diagnosis {
    /// A vote or a debate gives its agents the same work on purpose, so for those `may_repeat` is set.
    pub(super) fn of(log: &[Event], may_repeat: bool) -> Self {
        let (mut found, mut tokens) = (Self::default(), [0.0; 2]);
        let mut replies = HashMap::<AgentId, &Arc<Reply>>::new();
        let mut tasks = HashSet::new();
        // For each call with its result, how often each agent has made it.
        let mut calls = HashMap::<(&str, &str, &str), HashMap<AgentId, u32>>::new();
        // For each answer that is still unread, its owner and whether it is in the owner's thread.
        let mut answers = HashMap::<RunId, (Party, bool)>::new();
        let mut in_foreground = HashSet::new();
        for (agent, kind) in log.iter().filter_map(|event| Some((event.agent?, &event.kind))) {
            let used = kind.usage().map_or(0.0, |it| it.total() as f64);
            tokens =
                [tokens[0] + if agent == AgentId::MAIN { used } else { 0.0 }, tokens[1] + used];
            match kind {
                EventKind::AgentSpawned(origin) => {
                    found.repeated_work += f64::from(!tasks.insert(&origin.task));
                }
                EventKind::RunQueued { run, call: Some(_), .. } => _ = in_foreground.insert(*run),
                EventKind::RunFinished { run, owner, outcome, .. }
                    if outcome.status == Status::Completed && *owner != Party::Host =>
                {
                    answers.insert(*run, (*owner, in_foreground.contains(run)));
                }
                EventKind::MailRead { runs, .. } => {
                    runs.iter()
                        .for_each(|run| _ = answers.entry(*run).and_modify(|it| it.1 = true));
                }
                EventKind::ModelReplied(reply) => {
                    answers.retain(|_, answer| *answer != (Party::Agent(agent), true));
                    replies.insert(agent, reply);
                }
                EventKind::ToolFinished { call, result, .. } => {
                    let begins = |words| result.content.starts_with(words);
                    let was_refused = begins("Refused")
                        || begins("Not run") && !begins("Not run: your run ended");
                    found.refused_calls += f64::from(result.is_error && was_refused);
                    let Some(call) =
                        replies.get(&agent).and_then(|it| it.calls.get(*call as usize))
                    else {
                        continue;
                    };
                    let made =
                        calls.entry((&call.name, &call.arguments, &result.content)).or_default();
                    let (others, own) = (made.len(), made.entry(agent).or_default());
                    found.repeated_work += f64::from(*own == 0 && others > 0 && !result.is_error);
                    found.loops += f64::from(*own >= 2);
                    *own += 1;
                }
                _ => {}
            }
        }
        Self {
            repeated_work: if may_repeat { 0.0 } else { found.repeated_work },
            unread_results: answers.len() as f64,
            coordinator_share: tokens[0] / tokens[1].max(1.0),
            ..found
        }
    }

    pub(super) fn mean(all: impl ExactSizeIterator<Item = Self>) -> Self {
        let count = all.len() as f64;
        all.fold(Self::default(), |mean, one| Self {
            repeated_work: mean.repeated_work + one.repeated_work / count,
            unread_results: mean.unread_results + one.unread_results / count,
            refused_calls: mean.refused_calls + one.refused_calls / count,
            loops: mean.loops + one.loops / count,
            coordinator_share: mean.coordinator_share + one.coordinator_share / count,
        })
    }
}
