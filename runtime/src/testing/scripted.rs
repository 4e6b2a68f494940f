//! A model that plays a script for each agent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::check_transcript;
use crate::model::{DeltaSink, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::{AgentId, SessionId};

/// Plays a script for each agent, so that parallel agents cannot race for replies. Clones share
/// their scripts and their record.
///
/// An agent with no step left fails with a message that says so. End each test with
/// [`assert_finished`](Self::assert_finished), which also catches steps that were never played.
///
/// ```
/// # use deputize::{model::Reply, testing::ScriptedModel};
/// let model = ScriptedModel::new()
///     .script("main", [Reply::call("Agent", r#"{"name": "a", "prompt": "Look"}"#), Reply::text("Waiting")])
///     .script("a", [Reply::text("Found it")])
///     .script("main", [Reply::text("It was found")]);
/// let runtime = deputize::Runtime::builder().model(model.clone()).build()?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ScriptedModel(Arc<Mutex<Stage>>);

#[derive(Debug, Default)]
struct Stage {
    scripts: BTreeMap<String, Vec<Step>>,
    /// How many steps of a script each agent has played.
    played: BTreeMap<(String, SessionId, AgentId), usize>,
    requests: Vec<Request>,
    faults: Vec<String>,
}

/// What a [`ScriptedModel`] does for one call. A [`Reply`] or a [`ModelError`] converts into one.
#[derive(Clone, Debug)]
pub struct Step {
    delay: Duration,
    action: Action,
}

#[derive(Clone, Debug)]
enum Action {
    Return(Result<Reply, ModelError>),
    Panic(String),
    Hang,
}

impl Step {
    /// Plays `step` after a delay on tokio's clock.
    pub fn after(delay: Duration, step: impl Into<Self>) -> Self {
        Self { delay, ..step.into() }
    }

    /// Panics, which restarts the agent.
    pub fn panic(message: impl Into<String>) -> Self {
        Self { delay: Duration::ZERO, action: Action::Panic(message.into()) }
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self { delay: Duration::ZERO, action: Action::Hang }
    }
}

impl From<Reply> for Step {
    fn from(reply: Reply) -> Self {
        Self { delay: Duration::ZERO, action: Action::Return(Ok(reply)) }
    }
}

impl From<ModelError> for Step {
    fn from(error: ModelError) -> Self {
        Self { delay: Duration::ZERO, action: Action::Return(Err(error)) }
    }
}

/// What an agent goes by, the most particular first.
fn names(request: &Request) -> impl Iterator<Item = String> {
    let origin = request.origin();
    let others = [origin.description.to_string(), origin.definition.to_string()];
    origin
        .name
        .as_deref()
        .map(String::from)
        .into_iter()
        .chain([request.agent().to_string()])
        .chain(others)
}

impl ScriptedModel {
    /// A model with no scripts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds steps for an agent: `main`, or a delegate's name, id, description or definition, which
    /// are tried in that order. Each agent that a script fits plays all of it by itself.
    #[must_use]
    pub fn script(
        self,
        agent: impl Into<String>,
        steps: impl IntoIterator<Item = impl Into<Step>>,
    ) -> Self {
        self.0
            .lock()
            .scripts
            .entry(agent.into())
            .or_default()
            .extend(steps.into_iter().map(Into::into));
        self
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.0.lock().requests.clone()
    }

    /// The requests of the agents that go by this name, id, description or definition.
    pub fn requests_of(&self, agent: &str) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(|request| names(request).any(|name| name == agent))
            .collect()
    }

    /// Checks that the scripts were played exactly.
    ///
    /// # Panics
    ///
    /// If a script ran out or has steps left, or a transcript was not valid.
    #[track_caller]
    pub fn assert_finished(&self) {
        let stage = self.0.lock();
        let mut faults = stage.faults.clone();
        for (name, steps) in &stage.scripts {
            let played = stage.played.iter().filter(|((script, ..), _)| script == name);
            let least = played.map(|(_, &played)| played).min().unwrap_or(0);
            if least < steps.len() {
                faults.push(format!(
                    "the script for {name:?} has {} of {} steps left",
                    steps.len() - least,
                    steps.len()
                ));
            }
        }
        assert!(faults.is_empty(), "the scripted model did not finish:\n{}", faults.join("\n"));
    }
}

impl Stage {
    fn next_step(&mut self, request: &Request) -> Result<Step, String> {
        self.requests.push(request.clone());
        check_transcript(request)?;
        let (name, steps) =
            names(request).find_map(|name| self.scripts.get_key_value(&name)).ok_or_else(|| {
                format!(
                    "there is no script for the agent known as {}",
                    names(request).collect::<Vec<_>>().join(", ")
                )
            })?;
        let played = self
            .played
            .entry((name.clone(), request.session().clone(), request.agent()))
            .or_default();
        *played += 1;
        steps.get(*played - 1).cloned().ok_or_else(|| {
            format!(
                "the script for {name:?} ran out at call {played}, which ends with {:?}",
                request.messages().last()
            )
        })
    }
}

impl Model for ScriptedModel {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        let step = self.0.lock().next_step(request);
        let step = step.map_err(|fault| {
            self.0.lock().faults.push(fault.clone());
            ModelError::new(ModelErrorKind::Rejected, fault)
        })?;
        if !step.delay.is_zero() {
            tokio::time::sleep(step.delay).await;
        }
        match step.action {
            Action::Return(result) => {
                result.map(|reply| super::as_scripted(reply, request)).inspect(|reply| {
                    reply.text.split_inclusive(' ').for_each(|word| deltas.text(word));
                })
            }
            Action::Panic(message) => panic!("{message}"),
            Action::Hang => std::future::pending().await,
        }
    }
}
