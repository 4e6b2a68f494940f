//! The workload of a real session, played back under other limits.
//!
//! Under another cap an agent wakes at other moments, and more or less often. So a reply that calls
//! tools waits for the mail that had been read when it was made, and until then the agent repeats
//! the reply with no calls that it gave when it had read about as much.

mod call;
mod reader;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::call::RecordedCall;
use super::forecast::Extent;
use super::host::HostResult;
use super::provider::SimulatedCall;
use super::world::pause;
use super::{Arrival, pattern};
use crate::model::{Message, ModelName, Price, Request};
use crate::{AgentId, Error, Limits, RuntimeBuilder};

/// Stands on each side of a sender's name, in the mail that a played agent reads.
const MARK: char = '~';

pub(super) struct Recording {
    pub(super) limits: Limits,
    pub(super) makespan: Duration,
    /// The most that each model was asked for.
    pub(super) extents: BTreeMap<ModelName, Extent>,
    coordinator: Option<ModelName>,
    prices: BTreeMap<ModelName, Price>,
    /// By the index that each agent had. A played agent is named after that.
    scripts: Vec<Script>,
    host: Vec<HostAction>,
    /// The host's actions, in the order in which the runs that they started ended.
    answered: Vec<usize>,
}

#[derive(Default)]
struct Script {
    /// The sender of each message and notification that it read.
    mail: Vec<String>,
    /// The replies that called tools.
    moves: Vec<RecordedReply>,
    /// The others, by how many moves came before them.
    rests: BTreeMap<usize, Vec<RecordedReply>>,
}

struct RecordedReply {
    /// How much of the script's mail had been read.
    heard: usize,
    act: SimulatedCall,
}

struct HostAction {
    kind: HostActionKind,
    /// Whether the session was quiet, and if not how many of the host's runs had ended.
    when_quiet: bool,
    after: usize,
    delay: Duration,
}

enum HostActionKind {
    Spawn(AgentId, String),
    Send(AgentId),
}

fn name(agent: AgentId) -> String {
    if agent == AgentId::MAIN { "main".into() } else { format!("a{}", agent.index()) }
}

fn marked(sender: &str) -> String {
    format!("{MARK}{sender}{MARK}")
}

pub(super) fn simulated(model: &ModelName) -> String {
    format!("sim:{model}")
}

impl Recording {
    /// Refuses a setting that a recording decides, which would otherwise change nothing.
    pub(super) fn check_setting(name: &str) -> Result<(), Error> {
        let key = name.trim().to_lowercase().replace('-', "_");
        let free = ["limits.", "provider.", "journal.", "faults.", "sessions"]
            .iter()
            .any(|it| key.starts_with(it));
        if Limits::NAMES.contains(&key.as_str())
            || free && !["faults.crash", "provider.price"].contains(&&*key)
        {
            return Ok(());
        }
        let cause = "a real session takes limits, sessions, the provider's rates and outages, and faults but for crashes";
        Err(Error::Setting { setting: name.into(), cause: cause.into() })
    }

    pub(super) fn delegates(&self) -> u64 {
        self.scripts.len().saturating_sub(1) as u64
    }

    pub(super) fn models(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        let builder = self
            .prices
            .iter()
            .fold(builder, |it, (model, price)| it.price(simulated(model), *price));
        self.coordinator.iter().fold(builder, |builder, model| builder.model(simulated(model)))
    }

    pub(super) fn act(&self, request: &Request) -> SimulatedCall {
        let index =
            request.origin().name.as_deref().and_then(|name| name.strip_prefix('a')?.parse().ok());
        let played =
            self.scripts.get(index.unwrap_or(0)).and_then(|script| script.next(request.messages()));
        played.map_or_else(
            || SimulatedCall {
                result: Ok(pattern::done()),
                recorded: Some(RecordedCall::default()),
            },
            |recorded| recorded.act.clone(),
        )
    }

    pub(super) async fn host(self: Arc<Self>, arrival: Arrival) -> HostResult {
        let (session, mut tasks, mut awaited) = (arrival.session().await?, Vec::new(), 0);
        for action in &self.host {
            if action.when_quiet {
                session.quiet().await?;
            }
            for &earlier in self.answered.get(awaited..action.after).unwrap_or_default() {
                if let Some(Some(task)) = tasks.get(earlier) {
                    crate::runtime::session::Run::outcome(task).await?;
                }
            }
            awaited = action.after;
            pause(action.delay).await;
            let task = match &action.kind {
                HostActionKind::Spawn(agent, model) => {
                    session.spawn("general-purpose", "Work.").name(name(*agent)).model(model).await
                }
                HostActionKind::Send(agent) => {
                    session.send(name(*agent), marked("host")).await.map(|it| session.run(it))
                }
            };
            tasks.push(task.ok()); // Other limits may refuse what these allowed.
        }
        Ok(session.quiet().await.map(drop)?)
    }
}

impl Script {
    fn next(&self, thread: &[Message]) -> Option<&RecordedReply> {
        let (mut moved, mut heard) = (0, HashMap::<&str, usize>::new());
        for message in thread {
            match message {
                Message::User(mail) => mail
                    .split(MARK)
                    .skip(1)
                    .step_by(2)
                    .for_each(|it| *heard.entry(it).or_default() += 1),
                Message::ToolResults(_) => moved += 1,
                _ => {}
            }
        }
        let total: usize = heard.values().sum();
        let mut take = |sender: &&String| {
            heard
                .get_mut(sender.as_str())
                .filter(|left| **left > 0)
                .map(|left| *left -= 1)
                .is_some()
        };
        let in_order = self.mail.iter().take_while(|sender| take(sender)).count();
        self.moves.get(moved).filter(|next| next.heard <= in_order).or_else(|| {
            let rests = self.rests.get(&moved)?;
            rests.iter().rfind(|rest| rest.heard <= total).or(rests.first())
        })
    }
}
