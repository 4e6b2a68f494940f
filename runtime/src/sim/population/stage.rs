//! The game, as the model of every agent.
//!
//! One model call of the kernel's is one step: it reads the agent's mail, lets the game decide, and replies with
//! the agent's state and a `SendMessage` for all that it tells others. So the journal has every state, and a real
//! model's answers within the step are retried, charged and kept as any reply is.

use std::sync::Arc;

use deputize_actors::port::DynModel;
use parking_lot::Mutex;
use serde_json::Value;

use super::census::Person;
use super::game::{Cause, DynGame};
use super::member::{Done, Neighbour, Step, UNCLEAR};
use super::network::Network;
use crate::AgentId;
use crate::model::{DeltaSink, Message, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::runtime::ModelWrapper;
use crate::sim::Dice;
use crate::testing::as_scripted;

const STATE: &str = "State: ";

pub(super) struct Stage {
    pub(super) game: Arc<dyn DynGame>,
    pub(super) people: Arc<[Arc<Person>]>,
    pub(super) network: Network,
    pub(super) seed: u64,
    pub(super) standing: Mutex<Standing>,
}

/// What the agents' replies so far come to.
pub(super) struct Standing {
    pub(super) states: Vec<Arc<str>>,
    pub(super) unclear_answers: u64,
}

struct Staged(Arc<Stage>, Arc<dyn DynModel>);

/// The coordinator takes no part, so node 0 is agent 1.
pub(super) fn address(node: u32) -> String {
    format!("agent:{}", node + 1)
}

fn node_of(agent: AgentId) -> Option<u32> {
    agent.index().checked_sub(1)?.try_into().ok()
}

impl Standing {
    /// Takes in a reply, new or from the journal.
    pub(super) fn note(&mut self, agent: AgentId, reply: &Reply) -> Option<()> {
        let mut lines = reply.text.split('\n');
        let (state, held) = (
            unescape(lines.next()?.strip_prefix(STATE)?),
            self.states.get_mut(node_of(agent)? as usize)?,
        );
        if **held != *state {
            *held = state.into();
        }
        self.unclear_answers += lines.filter(|line| *line == UNCLEAR).count() as u64;
        Some(())
    }
}

impl ModelWrapper for Stage {
    fn wrap(self: Arc<Self>, model: Arc<dyn DynModel>) -> Arc<dyn DynModel> {
        Arc::new(Staged(self, model))
    }
}

impl Model for Staged {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        let Self(world, model) = self;
        let refuse = |cause: &str| ModelError::new(ModelErrorKind::Rejected, cause);
        let member = node_of(request.agent()).and_then(|node| {
            let state = world.standing.lock().states.get(node as usize)?.clone();
            Some((node, &**world.people.get(node as usize)?, state))
        });
        let (node, person, state) =
            member.ok_or_else(|| refuse("a population has no coordinator"))?;
        if let Some(refused) = request.last_results().iter().find(|it| it.is_error) {
            return Err(refuse(&refused.content));
        }
        let causes = causes(request);
        if causes.is_empty() || request.is_compaction() {
            return Ok(as_scripted(Reply::text(format!("{STATE}{}", escape(&state))), request));
        }
        let step = Step {
            node,
            person,
            network: &world.network,
            dice: Dice::for_member(world.seed, request),
            model: person.model.as_ref().map(|_| (&**model, request, deltas)),
            done: Done::default(),
        };
        let stepped = world.game.step(&state, step, causes).await;
        let (state, step) = stepped
            .ok_or_else(|| refuse("the game's state does not parse from what it displays"))?;
        let Done { told, record, usage, error } = step.done;
        if let Some(error) = error {
            let failed = error.usage.as_deref().copied().unwrap_or_default();
            return Err(error.usage(usage + failed));
        }
        let reply = Reply::text(format!("{STATE}{}{record}", escape(&state))).usage(usage);
        let reply = told.into_iter().fold(reply, |reply, (Neighbour(to), text)| {
            let (to, text) = (address(to), Value::from(escape(&text)));
            reply.and_call(
                "SendMessage",
                format_args!(r#"{{"to":"{to}","message":{text},"notify":false}}"#),
            )
        });
        world.standing.lock().note(request.agent(), &reply);
        Ok(as_scripted(reply, request))
    }
}

/// The envelopes that have come since the agent's last reply. The host's say that it is its turn.
fn causes(request: &Request) -> Vec<Cause> {
    let all = request.messages();
    let answered = all.iter().rposition(|it| matches!(it, Message::Assistant(_))).unwrap_or(0);
    let mail = all.iter().skip(answered + 1).filter_map(|message| match message {
        Message::User(mail) => Some(mail),
        _ => None,
    });
    let cause = |line: &str| {
        let (from, text) =
            line.strip_prefix("<message from=\"")?.strip_suffix("</message>")?.split_once("\">")?;
        match from {
            "host" => Some(Cause::Turn),
            _ => Some(Cause::Told(Neighbour(node_of(from.parse().ok()?)?), unescape(text))),
        }
    };
    mail.flat_map(|mail| mail.split('\n')).filter_map(cause).collect()
}

/// Text on one line, with nothing that the kernel would change to keep it from passing for markup.
fn escape(text: &str) -> String {
    if !text.contains(['&', '<', '\n']) {
        return text.into();
    }
    text.replace('&', "&amp;").replace('<', "&lt;").replace('\n', "&#10;")
}

fn unescape(text: &str) -> String {
    if !text.contains('&') {
        return text.into();
    }
    text.replace("&#10;", "\n").replace("&lt;", "<").replace("&amp;", "&")
}

impl std::fmt::Debug for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stage").field("seed", &self.seed).finish_non_exhaustive()
    }
}
