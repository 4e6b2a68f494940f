//! The rule that stands in for the coordinator of a vote, a debate or a review.
//!
//! It answers the coordinator's model calls, so such a trial is a session like any other: it has one turn and one
//! answer, obeys the cap, and resumes from its journal.

use std::fmt::Write;
use std::sync::{Arc, OnceLock, Weak};

use deputize_actors::port::DynModel;
use serde_json::json;

use super::check::{Kind, chosen_letter, last_number};
use super::{Check, Pattern};
use crate::model::{DeltaSink, Message, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::runtime::{LiveSessions, ModelWrapper};
use crate::testing::as_scripted;
use crate::{AgentId, Definition, Error, Runtime, RuntimeBuilder, Status};

/// The label of a trial's session that says how its answers are compared.
pub(super) const VOTE_BY: &str = "vote_by";
const NO_ANSWER: &str = "None of the agents answered.";

#[derive(Debug)]
struct Referee {
    pattern: Pattern,
    definition: String,
    /// Weak, since the sessions own the providers that own this.
    sessions: OnceLock<Weak<LiveSessions>>,
}

struct Refereed(Arc<Referee>, Arc<dyn DynModel>);

/// The runtime in which a pattern's agents work.
pub(super) fn build(mut builder: RuntimeBuilder, pattern: Pattern) -> Result<Runtime, Error> {
    pattern.check()?;
    if pattern == Pattern::Team {
        return builder.build();
    }
    let definition =
        builder.coordinator.name.get_or_insert_with(|| "general-purpose".into()).clone();
    if pattern == Pattern::Solo {
        builder.limits.max_depth = 0;
        return builder.build();
    }
    let referee = Arc::new(Referee { pattern, definition, sessions: OnceLock::new() });
    (builder.limits.max_depth, builder.team) = (1, false);
    builder.model_wrapper = Some(referee.clone());
    // Its agents are to have just what a lone one has.
    let builder = builder.deny("SendMessage").deny("AskParent");
    let runtime = builder
        .agent(Definition::new("referee", "Runs a pattern by a rule.").tools(["Agent"]))
        .coordinator("referee")
        .build()?;
    referee.sessions.get_or_init(|| Arc::downgrade(&runtime.inner.live));
    Ok(runtime)
}

pub(super) fn vote_by<'a>(mut checks: impl Iterator<Item = &'a Check>) -> &'static str {
    let reading = checks.find_map(|check| match check.0 {
        Kind::Number(..) => Some("number"),
        Kind::Choice(_) => Some("choice"),
        _ => None,
    });
    reading.unwrap_or("text")
}

impl ModelWrapper for Referee {
    fn wrap(self: Arc<Self>, model: Arc<dyn DynModel>) -> Arc<dyn DynModel> {
        Arc::new(Refereed(self, model))
    }
}

impl Model for Refereed {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        let Self(referee, model) = self;
        if request.agent() != AgentId::MAIN {
            return model.reply(request, deltas).await;
        }
        if request.is_compaction() {
            return Ok(Reply::text("The answers are with the agents that gave them."));
        }
        let unable = |cause: &str| ModelError::new(ModelErrorKind::NotConfigured, cause);
        if let Some(refused) = request
            .last_results()
            .iter()
            .find(|it| it.is_error && !it.content.starts_with("<task-result>"))
        {
            return Err(unable(&refused.content));
        }
        let answers =
            referee.answers(request).await.ok_or_else(|| unable("the session has ended"))?;
        Ok(as_scripted(referee.decide(request, &answers), request))
    }
}

impl Referee {
    /// Each delegate's answer so far, whole. A tool's result would have it escaped, and perhaps cut.
    async fn answers(&self, request: &Request) -> Option<Vec<Option<Arc<str>>>> {
        let view = self.sessions.get()?.upgrade()?.session(request.session())?.view();
        let runs =
            view.runs(..).await.ok()?.items.into_iter().filter(|run| run.agent != AgentId::MAIN);
        Some(
            runs.map(|run| {
                run.outcome.filter(|it| it.status == Status::Completed).map(|it| it.text.clone())
            })
            .collect(),
        )
    }

    fn decide(&self, request: &Request, answers: &[Option<Arc<str>>]) -> Reply {
        let task =
            if let Some(Message::User(task)) = request.messages().first() { task } else { "" };
        let start = |reply: Reply, (description, prompt): (String, String)| {
            let arguments = json!({ "subagent_type": self.definition, "description": description, "prompt": prompt, "run_in_background": false });
            reply.and_call("Agent", arguments)
        };
        let (agents, rounds) = match self.pattern {
            Pattern::Vote { agents } => (agents as usize, 1),
            Pattern::Debate { agents, rounds } => (agents as usize, rounds as usize),
            _ => {
                return review(task, answers)
                    .map_or_else(Reply::text, |step| start(Reply::default(), step));
            }
        };
        let (round, latest) = (
            answers.len() / agents,
            answers.get(answers.len().saturating_sub(agents)..).unwrap_or_default(),
        );
        if round >= rounds {
            return Reply::text(commonest(
                latest,
                request.labels().get(VOTE_BY).map_or("", String::as_str),
            ));
        }
        let steps = (0..agents).map(|own| {
            (format!("agent {} in round {}", own + 1, round + 1), with_answers(task, latest, own))
        });
        steps.fold(Reply::default(), start)
    }
}

fn with_answers(task: &str, answers: &[Option<Arc<str>>], own: usize) -> String {
    let mut prompt = task.to_owned();
    for (index, answer) in answers.iter().enumerate() {
        let whose = if index == own { "Your earlier answer" } else { "Another agent's answer" };
        if let Some(answer) = answer {
            _ = write!(prompt, "\n\n{whose}:\n{}", quoted(answer));
        }
    }
    if prompt.len() > task.len() {
        prompt.push_str("\n\nWeigh these, and give your own final answer to the task.");
    }
    prompt
}

/// The description and the prompt of the next agent, or else the final answer.
fn review<'a>(task: &str, answers: &'a [Option<Arc<str>>]) -> Result<(String, String), &'a str> {
    let with = |draft: &str| format!("{task}\n\nA draft of the answer:\n{}", quoted(draft));
    match answers {
        [] => Ok(("draft".into(), task.into())),
        [Some(draft)] => Ok((
            "review".into(),
            with(draft) + "\n\nReview the draft. Say what is wrong with it, if anything.",
        )),
        [Some(draft), Some(review)] => {
            let prompt = format!(
                "{}\n\nA review of it:\n{}\n\nGive the final answer to the task.",
                with(draft),
                quoted(review)
            );
            Ok(("revision".into(), prompt))
        }
        [_, _, Some(answer)] | [Some(answer), ..] => Err(answer),
        _ => Err(NO_ANSWER),
    }
}

/// No line of it can pass for the prompt's own.
fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}

/// An answer in which nothing can be read has no vote.
fn commonest<'a>(answers: &'a [Option<Arc<str>>], by: &str) -> &'a str {
    let read = |answer: &str| match by {
        "number" => last_number(answer),
        "choice" => chosen_letter(answer).map(String::from),
        _ => Some(
            answer
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .trim_end_matches('.')
                .to_lowercase(),
        ),
    };
    let votes: Vec<_> = answers.iter().flatten().map(|answer| (read(answer), &**answer)).collect();
    let support = |vote: &Option<String>| {
        votes.iter().filter(|(other, _)| vote.is_some() && other == vote).count()
    };
    // Of several greatest, `max_by_key` gives the last.
    votes.iter().rev().max_by_key(|(vote, _)| support(vote)).map_or(NO_ANSWER, |(_, answer)| answer)
}
