//! One agent, as its game sees it.

use std::fmt::{self, Write};

use deputize_actors::port::DynModel;
use deputize_actors::protocol::{find_json, read_json};
use serde_json::{Value, json};

use super::census::Person;
use super::network::Network;
use crate::Usage;
use crate::model::{DeltaSink, ModelError, Request};
use crate::sim::Dice;

/// A line of a step's record, after an answer that named no one option. A model's lines cannot pass for it.
pub(super) const UNCLEAR: &str = "Unclear.";

/// An agent that another can speak to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Neighbour(pub(super) u32);

/// The agent that is taking a step. What it [tells](Self::tell) others is sent when the step ends.
pub struct Member<'a, State> {
    /// Change it freely. A committed agent's is put back afterwards.
    pub state: State,
    pub(super) step: Step<'a>,
}

/// All of a step that does not depend on the game.
pub(super) struct Step<'a> {
    pub(super) node: u32,
    pub(super) person: &'a Person,
    pub(super) network: &'a Network,
    pub(super) dice: Dice,
    /// `None` if a rule decides for it.
    pub(super) model: Option<(&'a dyn DynModel, &'a Request, &'a DeltaSink)>,
    pub(super) done: Done,
}

/// What an agent has done in a step.
#[derive(Default)]
pub(super) struct Done {
    pub(super) told: Vec<(Neighbour, String)>,
    /// What its model was asked and answered, for the journal.
    pub(super) record: String,
    pub(super) usage: Usage,
    /// If its model failed, the step counts for nothing.
    pub(super) error: Option<ModelError>,
}

impl<State> Member<'_, State> {
    /// Its name in the table or the edge list, or else its number.
    pub fn name(&self) -> &str {
        &self.step.person.name
    }

    /// Its persona, which is its model's system prompt.
    pub fn persona(&self) -> &str {
        &self.step.person.persona
    }

    /// Its cell under any other column of the table.
    pub fn column(&self, name: &str) -> Option<&str> {
        self.step.person.traits.get(&crate::support::table::key(name)).map(String::as_str)
    }

    /// Whether its state never changes.
    pub fn is_committed(&self) -> bool {
        self.step.person.is_committed
    }

    /// Chance that repeats from the run's seed.
    pub fn dice(&mut self) -> &mut Dice {
        &mut self.step.dice
    }

    /// All its neighbours.
    pub fn neighbours(&self) -> Vec<Neighbour> {
        let Step { node, network, .. } = self.step;
        (0..network.degree(node))
            .filter_map(|index| network.neighbour(node, index))
            .map(Neighbour)
            .collect()
    }

    /// One of them at random, unless it has none.
    pub fn any_neighbour(&mut self) -> Option<Neighbour> {
        let Step { node, network, dice, .. } = &mut self.step;
        network.neighbour(*node, dice.below(network.degree(*node))).map(Neighbour)
    }

    /// Sends a neighbour a message, which must not be empty.
    pub fn tell(&mut self, neighbour: Neighbour, text: impl Into<String>) {
        self.step.done.told.push((neighbour, text.into()));
    }

    /// Has its model answer a question, with its persona and nothing else to go on. It is `None` for an agent
    /// that has no model.
    pub async fn ask(&mut self, question: &str) -> Option<String> {
        self.step.ask(question, None).await
    }

    /// Has its model pick one of some options, and gives `by_rule` for an agent that has no model. It is `None` if
    /// the model's answer names no one option.
    pub async fn choose<'o>(
        &mut self,
        question: &str,
        options: &[&'o str],
        by_rule: &'o str,
    ) -> Option<&'o str> {
        if self.step.model.is_none() || self.step.done.error.is_some() || options.len() < 2 {
            return Some(by_rule);
        }
        // Models favour an option for its place in a list.
        let mut options = options.to_vec();
        self.step.dice.shuffle(&mut options);
        let schema = json!({
            "type": "object", "properties": { "choice": { "type": "string", "enum": options } },
            "required": ["choice"], "additionalProperties": false,
        });
        let question = format!(
            "{question}\nReply with JSON alone, as {{\"choice\": …}}, with one of {}.",
            json!(options)
        );
        let chosen = named(&self.step.ask(&question, Some(schema)).await?, &options);
        if chosen.is_none() {
            let _ = write!(self.step.done.record, "\n{UNCLEAR}");
        }
        chosen
    }
}

impl Step<'_> {
    async fn ask(&mut self, question: &str, schema: Option<Value>) -> Option<String> {
        let (model, request, deltas) = self.model.filter(|_| self.done.error.is_none())?;
        let reply =
            model.reply(&request.asking(&self.person.persona, question, schema), deltas).await;
        let reply = reply.map_err(|error| self.done.error = Some(error)).ok()?;
        self.done.usage += reply.usage;
        for (heading, text) in [("Asked:", question), ("Answered:", &reply.text)] {
            let _ =
                write!(self.done.record, "\n{heading}\n> {}", text.trim().replace('\n', "\n> "));
        }
        Some(reply.text.trim().into())
    }
}

/// The option that an answer is, or the only one that it has as whole words.
fn named<'o>(answer: &str, options: &[&'o str]) -> Option<&'o str> {
    let json = find_json(answer, read_json::<Value>).ok();
    let answer = json.as_ref().and_then(|it| it.get("choice")?.as_str()).unwrap_or(answer);
    let words = |text: &str| {
        let words: Vec<_> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        format!(" {} ", words.join(" ").to_lowercase())
    };
    let mut mentioned = options.iter().filter(|option| words(answer).contains(&words(option)));
    let only = mentioned.next().filter(|_| mentioned.next().is_none());
    options.iter().find(|option| **option == answer.trim()).or(only).copied()
}

impl<State: fmt::Debug> fmt::Debug for Member<'_, State> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member")
            .field("name", &self.name())
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
