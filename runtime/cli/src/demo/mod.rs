//! The demo's team, and the rule-based model that stands in for a real one.
//!
//! The stand-in sees what any model sees, a transcript, and keeps no state of its own. So every
//! figure that it gives has come through a tool result or a notification.

mod lead;
mod surveyor;

use std::io::{self, IsTerminal};
use std::time::Duration;

use deputize::model::{DeltaSink, Model, ModelError, Price, Provider, Reply, Request};
use deputize::{AgentId, Definition, Limits, RuntimeBuilder, Usage};

pub(crate) const PROMPT: &str = "Survey this folder: how many files and TODOs does each part have?";
/// Enough for any folder that one would survey, where the defaults allow 200.
const MAX_FOLDERS: u32 = 100_000;

pub(crate) fn team(builder: RuntimeBuilder) -> RuntimeBuilder {
    let lead = Definition::new("survey-lead", "Leads a survey of a folder")
        .tools(["Read", "Glob", "Grep", "Agent", "SendMessage"])
        .roster(["surveyor"])
        .prompt(
            "List the workspace by reading \".\". Start one named surveyor for each top-level \
             folder, all in one reply, then end your reply to wait. When all have reported, ask \
             the one with the most TODOs where its first is, with SendMessage. Answer with a table.",
        );
    let surveyor = Definition::new("surveyor", "Counts the files and TODOs of one folder")
        .tools(["Glob", "Grep"])
        .prompt(
            "Count the files of the folder that you are given with Glob, and its lines that have \
             TODO with Grep. Reply in one line.",
        );
    builder.agent(lead).agent(surveyor).coordinator("survey-lead")
}

/// The stand-in costs nothing, so its budgets are only as tight as a folder is large.
pub(crate) fn stand_in(builder: RuntimeBuilder) -> RuntimeBuilder {
    let mut limits = Limits::default();
    (limits.max_agents, limits.max_spawns) = (MAX_FOLDERS, MAX_FOLDERS);
    limits.max_model_calls = u32::MAX;
    provider(builder, if io::stderr().is_terminal() { Pace::Terminal } else { Pace::Instant })
        .model("demo:stand-in")
        .limits(limits)
}

/// Adds the model `demo:stand-in`.
pub(crate) fn provider(builder: RuntimeBuilder, pace: Pace) -> RuntimeBuilder {
    builder
        .provider("demo", Provider::custom(StandIn(pace)))
        .price("demo:stand-in", Price::per_million(0.0, 0.0))
}

/// How much the stand-in pauses as a model would, so that a person can watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Instant,
    Terminal,
    /// It also streams its words, and counts four bytes as a token.
    Console,
}

struct StandIn(Pace);

impl Model for StandIn {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        let reply = match (request.agent(), request.tools().any(|tool| &*tool.name == "Agent")) {
            (AgentId::MAIN, true) => lead::reply(request),
            (AgentId::MAIN, false) => lead::reply_alone(request),
            _ => surveyor::reply(request),
        };
        let (number, step) = (request.agent().index() as u64, request.messages().len() as u64);
        match self.0 {
            Pace::Terminal if number <= 24 => pause(250 + number * 130 % 400).await,
            Pace::Console => {
                pause(if number <= 24 {
                    1_500 + (number * 1_300 + step * 700) % 3_000
                } else {
                    100
                })
                .await;
                let words: Vec<&str> = reply.text.split_inclusive(char::is_whitespace).collect();
                for piece in words.chunks(words.len().div_ceil(40).max(1)) {
                    deltas.text(&piece.concat());
                    pause(70).await;
                }
                let usage = Usage::new(tokens_of(&request.messages()), tokens_of(&reply));
                return Ok(reply.usage(usage));
            }
            Pace::Instant | Pace::Terminal => {}
        }
        Ok(reply)
    }
}

async fn pause(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

fn tokens_of(text: &impl serde::Serialize) -> u64 {
    serde_json::to_string(text).map_or(0, |it| it.len() as u64 / 4)
}

/// The text between two marks.
fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}
