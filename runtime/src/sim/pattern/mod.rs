//! The built-in behaviours. Each decides from the transcript alone, as a model would, so it goes on
//! rightly after a retry, a restart or a resume.

mod board;
mod gossip;

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::Dice;
use super::scenario::Settings;
use crate::model::{Message, Reply, Request};
use crate::{AgentId, Limits};

/// The tool that takes time, and does nothing else.
pub(super) const WORK: &str = "work";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Pattern {
    Fanout,
    Pipeline,
    Tree,
    Gossip,
    Board,
    Review,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(match name.trim().to_lowercase().as_str() {
            "fanout" => Self::Fanout,
            "pipeline" => Self::Pipeline,
            "tree" => Self::Tree,
            "gossip" => Self::Gossip,
            "board" => Self::Board,
            "review" => Self::Review,
            _ => Err(format!(
                "the pattern must be fanout, pipeline, tree, gossip, board or review, not {name:?}"
            ))?,
        })
    }
}

impl Pattern {
    pub(super) fn is_team(self) -> bool {
        matches!(self, Self::Gossip | Self::Board)
    }

    /// About how many model calls one session makes.
    pub(super) fn calls(self, settings: &Settings) -> u64 {
        let (agents, each) =
            (u64::from(settings.agents()), u64::from(settings.delegate.model_calls.0));
        match self {
            Self::Gossip => agents * (each + 2 * u64::from(settings.hops()) + 1),
            Self::Board => 3 * agents + u64::from(settings.tasks()) * (each + 2),
            _ => agents * (each + 1),
        }
    }

    /// Limits whose counts leave room for the scenario and its retries, yet still end every turn.
    pub(super) fn limits(self, settings: &Settings) -> Limits {
        let (mut limits, agents) = (Limits::default(), settings.agents());
        let calls = u32::try_from(20 * self.calls(settings)).unwrap_or(u32::MAX);
        limits.max_agents = limits.max_agents.max(agents);
        limits.max_spawns = limits.max_spawns.max(agents);
        for count in [
            &mut limits.max_model_calls,
            &mut limits.max_turns,
            &mut limits.max_messages,
            &mut limits.mailbox,
        ] {
            *count = calls.max(*count);
        }
        if self == Self::Tree {
            let parent = |&node: &u32| (node > 0).then(|| (node - 1) / settings.branching());
            limits.max_depth = std::iter::successors(Some(agents), parent).skip(1).map(|_| 1).sum();
        }
        limits
    }

    pub(super) fn reply(self, settings: &Settings, request: &Request, dice: &mut Dice) -> Reply {
        let (agents, is_main) = (settings.agents(), request.agent() == AgentId::MAIN);
        // While an agent has only called tools, each step adds a reply and its results.
        let step = u32::try_from(request.messages().len() / 2).unwrap_or(u32::MAX);
        match self {
            Self::Fanout | Self::Gossip if is_main && step == 0 => {
                spawn(Reply::default(), 1..=agents, false)
            }
            Self::Pipeline if is_main && step < agents => {
                spawn(Reply::default(), step + 1..=step + 1, true)
            }
            Self::Review if is_main => match phases(agents).nth(step as usize) {
                Some(phase) => spawn(Reply::default(), phase, true),
                None => done(),
            },
            Self::Board if is_main && step == 0 => spawn(board::tasks(settings), 1..=agents, false),
            Self::Tree => match children(number(request), settings) {
                leaf if leaf.is_empty() => work(settings, replies(request.messages()), dice),
                children if step == 0 => spawn(Reply::default(), children, false),
                _ => done(),
            },
            _ if is_main => done(),
            Self::Gossip => gossip::reply(settings, request, dice),
            Self::Board => board::reply(settings, request, dice),
            _ => work(settings, replies(request.messages()), dice),
        }
    }
}

/// Research, synthesis, implementation and verification, less any that too few agents leave empty.
fn phases(agents: u32) -> impl Iterator<Item = RangeInclusive<u32>> {
    let research = (agents / 2).max(1);
    let synthesis = agents.min(research + 1);
    let implementation = synthesis + (agents - synthesis).div_ceil(2);
    let all = [
        1..=research,
        research + 1..=synthesis,
        synthesis + 1..=implementation,
        implementation + 1..=agents,
    ];
    all.into_iter().filter(|phase| !phase.is_empty())
}

/// The tree is filled level by level, and the coordinator is its node 0.
fn children(node: u32, settings: &Settings) -> RangeInclusive<u32> {
    let before = node.saturating_mul(settings.branching());
    before.saturating_add(1)..=before.saturating_add(settings.branching()).min(settings.agents())
}

/// The number in a delegate's name, or 0 for the coordinator.
fn number(request: &Request) -> u32 {
    request
        .origin()
        .name
        .as_deref()
        .and_then(|name| name.strip_prefix('w')?.parse().ok())
        .unwrap_or(0)
}

fn spawn(reply: Reply, numbers: RangeInclusive<u32>, foreground: bool) -> Reply {
    let waits = if foreground { r#","run_in_background":false"# } else { "" };
    numbers.fold(reply, |reply, number| {
        reply.and_call("Agent", format_args!(r#"{{"name":"w{number}","prompt":"Work."{waits}}}"#))
    })
}

fn replies(messages: &[Message]) -> usize {
    messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count()
}

/// The next reply of a piece of work for which `made` model calls have been made.
fn work(settings: &Settings, made: usize, dice: &mut Dice) -> Reply {
    if made + 1 >= settings.delegate.model_calls.0 as usize {
        return done();
    }
    and_work(Reply::default(), settings.delegate.tool_latency.draw(dice).into())
}

pub(super) fn and_work(reply: Reply, millis: u128) -> Reply {
    reply.and_call(WORK, format_args!(r#"{{"ms":{millis}}}"#))
}

pub(super) fn done() -> Reply {
    Reply::text("Done.")
}
