//! The providers and the remote: how long each call takes, what it costs, and how it fails.

use std::sync::Arc;
use std::time::Duration;

use deputize_actors::port::Remotes;
use deputize_actors::protocol::{ModelName, RemoteTask};
use futures::future::BoxFuture;

use super::feature::Feature;
use super::ledger::{ModelCall, Process};
use super::replies::{self, Author};
use super::script::{Choice, Script, While, brief};
use crate::model::{DeltaSink, Message, Model, ModelError, ModelErrorKind as Kind, Reply, Request};
use crate::sim::faults::simulate_panic;
use crate::{AgentId, Usage};

enum Outcome {
    Returns(Result<Reply, ModelError>),
    Stalls,
    Panics,
}

/// The window in tokens that the runtime is told of, and the one in bytes that the provider holds it to.
pub(super) fn windows(script: &Script) -> (u64, usize) {
    let mut dice = script.dice("windows");
    (dice.pick(&[300, 1_000, 4_000]), dice.pick(&[1_500, 4_000, 12_000]))
}

fn bytes(request: &Request) -> usize {
    let bytes = |message: &Message| match message {
        Message::User(text) => text.len(),
        Message::Assistant(reply) => {
            reply.text.len() + reply.calls.iter().map(|it| it.arguments.len()).sum::<usize>()
        }
        Message::ToolResults(results) => results.iter().map(|it| it.content.len()).sum(),
        _ => 400,
    };
    request.messages().iter().map(bytes).sum()
}

fn is_remote(request: &Request) -> bool {
    request.model().provider() == RemoteTask::PROVIDER
}

impl Process {
    fn plan(&self, request: &Request) -> (While, Outcome) {
        let (world, agent) = (&self.world, request.agent());
        let (script, id) =
            (&world.script, format!("m{}.{}", agent.index(), world.turn(&agent.to_string())));
        if script.has(Feature::Overflow)
            && !is_remote(request)
            && bytes(request) > windows(script).1
        {
            let overflow = ModelError::new(Kind::ContextOverflow, "the request is too long");
            return (While::default(), Outcome::Returns(Err(overflow)));
        }
        // Models tire, so that every seed is short.
        let has_energy = world.turn("model") < script.dice("energy").pick(&[15, 40, 40, 100]);
        let Some(mut choice) = script.choice(id).filter(|_| has_energy) else {
            return (While::default(), Outcome::Returns(Ok(replies::plain(script, request))));
        };
        let time = While::draw(&mut choice.dice);
        let outcome = self.draw(request, &mut choice);
        let what = match &outcome {
            Outcome::Returns(Ok(reply)) => replies::describe(reply),
            Outcome::Returns(Err(error)) => format!("fails: {error}"),
            Outcome::Stalls => "stalls".into(),
            Outcome::Panics => "panics".into(),
        };
        let call = if request.is_compaction() { "compaction" } else { "model" };
        choice.tell(format_args!(
            "after {}s, the {call} of {agent} {}",
            time.seconds,
            brief(&what)
        ));
        (time, outcome)
    }

    fn draw(&self, request: &Request, Choice { dice, .. }: &mut Choice<'_>) -> Outcome {
        let script = &self.world.script;
        let (fails, panics) =
            (dice.chance(script.dice("errors").pick(&[0.05, 0.15, 0.5])), dice.chance(0.08));
        if fails && script.has(Feature::ModelErrors) {
            let kinds = [
                Kind::Unavailable,
                Kind::Unavailable,
                Kind::Unavailable,
                Kind::RateLimited,
                Kind::RateLimited,
                Kind::Unreachable,
                Kind::Stalled,
                Kind::ContextOverflow,
                Kind::Rejected,
                Kind::AccountSpent,
            ];
            return match dice.pick(&kinds) {
                Kind::Stalled => Outcome::Stalls,
                kind => {
                    let error = ModelError::new(kind, format!("a simulated {kind:?}"));
                    let wait = Duration::from_secs(dice.pick(&[1, 10, 500]));
                    Outcome::Returns(Err(match dice.below(3) {
                        0 => error.retry_after(wait),
                        1 => error.usage(Usage::new(20, 5)),
                        _ => error,
                    }))
                }
            };
        }
        if panics && script.has(Feature::Panics) {
            return Outcome::Panics;
        }
        let counts = self.world.ledger.lock().counts;
        let mut author = Author { world: &self.world, request, counts, dice };
        // A coordinator that only ever answers would leave the rest of the world unused.
        let is_opening = request.agent() == AgentId::MAIN && counts.agents == 0;
        Outcome::Returns(Ok(if is_remote(request) {
            author.answer()
        } else {
            author.reply(is_opening)
        }))
    }
}

impl Model for Process {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        self.while_alive().await;
        let (work, (time, outcome)) = (self.world.begin_work(), self.plan(request));
        let usage = Usage::new(1 + bytes(request) as u64 / 4, 10);
        self.world.ledger.lock().model_calls.push(ModelCall {
            request: request.clone(),
            seq: deltas.call(),
            committed: self.committed(request.session()),
            usage,
            reply: match &outcome {
                Outcome::Returns(result) => result.clone().ok(),
                Outcome::Stalls | Outcome::Panics => None,
            },
            panics: matches!(outcome, Outcome::Panics),
            work: work.number,
        });
        if is_remote(request) && time.seconds > 0 {
            deltas.attach(RemoteTask::new(
                Some(&format!("{}/{}", request.session(), deltas.call())),
                None,
            ));
        }
        time.pass().await;
        match outcome {
            Outcome::Returns(result) => result.map(|reply| reply.usage(usage)),
            Outcome::Stalls => std::future::pending().await,
            Outcome::Panics => simulate_panic(),
        }
    }
}

impl Remotes for Process {
    fn cancel(
        &self,
        _: &ModelName,
        task: Arc<RemoteTask>,
    ) -> BoxFuture<'static, Result<(), String>> {
        self.world.ledger.lock().cancelled_tasks.extend(task.task.clone());
        Box::pin(self.mishap_of("cancelling a remote task"))
    }
}
