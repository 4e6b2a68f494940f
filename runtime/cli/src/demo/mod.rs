//! The demo's team, and the rule-based model that stands in for a real one.
//!
//! The stand-in sees what any model sees, a transcript, and keeps no state of its own. So every
//! figure that it gives has come through a tool result or a notification.

mod lead;
mod surveyor;

use std::io::{self, IsTerminal};
use std::time::Duration;

use deputize::model::{DeltaSink, Model, ModelError, Price, Provider, Reply, Request};
use deputize::{AgentId, Definition, Limits, RuntimeBuilder};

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
    provider(builder, io::stderr().is_terminal()).model("demo:stand-in").limits(limits)
}

/// Adds the model `demo:stand-in`.
pub(crate) fn provider(builder: RuntimeBuilder, paced: bool) -> RuntimeBuilder {
    builder
        .provider("demo", Provider::custom(StandIn { paced }))
        .price("demo:stand-in", Price::per_million(0.0, 0.0))
}

struct StandIn {
    /// Whether to pause as a model would, so that a person can watch the tree.
    paced: bool,
}

impl Model for StandIn {
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        let number = request.agent().index() as u64;
        if self.paced && number <= 24 {
            tokio::time::sleep(Duration::from_millis(250 + number * 130 % 400)).await;
        }
        Ok(match (request.agent(), request.tools().any(|tool| &*tool.name == "Agent")) {
            (AgentId::MAIN, true) => lead::reply(request),
            (AgentId::MAIN, false) => lead::reply_alone(request),
            _ => surveyor::reply(request),
        })
    }
}

/// The text between two marks.
fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}
