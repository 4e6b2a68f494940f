//! Metrics, as `tracing` events in the form that `tracing-opentelemetry` reads. With no subscriber they cost
//! a branch.

use std::collections::HashMap;

use tokio::time::Instant;
use tracing::{Level, event};

use super::spans::{error_type, provider_name};
use crate::port::CallFacts;
use crate::protocol::{AgentId, AgentState, Event, ModelError, ModelName, Reply, Timestamp};
use crate::state::SessionState;

const TARGET: &str = "deputize::metrics";

pub(super) fn are_wanted() -> bool {
    tracing::event_enabled!(target: TARGET, Level::TRACE)
}

pub(super) fn model_call(
    model: &ModelName,
    facts: &CallFacts,
    began: Instant,
    result: &Result<Reply, ModelError>,
) {
    macro_rules! record {
        ($($fields:tt)+) => {
            event!(
                target: TARGET,
                Level::TRACE,
                gen_ai.operation.name = "chat",
                gen_ai.provider.name = provider_name(model.provider()),
                gen_ai.request.model = model.name(),
                gen_ai.response.model = facts.response_model.as_deref(),
                server.address = facts.server_address.as_deref(),
                server.port = facts.server_port.map(i64::from),
                $($fields)+
            )
        };
    }
    let (took, error) = (began.elapsed().as_secs_f64(), result.as_ref().err());
    record!(histogram.gen_ai.client.operation.duration = took, error.type = error.map(error_type));
    if let Some(at) = facts.first_chunk_at.filter(|_| facts.stream) {
        record!(histogram.gen_ai.client.operation.time_to_first_chunk = (at - began).as_secs_f64());
    }
    let usage =
        result.as_ref().map_or_else(|error| error.usage.as_deref(), |reply| Some(&reply.usage));
    if let Some(usage) = usage.filter(|it| it.total() > 0) {
        record!(histogram.gen_ai.client.token.usage = usage.input_tokens, gen_ai.token.type = "input");
        record!(histogram.gen_ai.client.token.usage = usage.output_tokens, gen_ai.token.type = "output");
    }
}

/// One session's share of the counts of delegates that wait for a permit and that hold one.
#[derive(Default)]
pub(super) struct QueueMetrics {
    queued: i64,
    running: i64,
    queued_at: HashMap<AgentId, Timestamp>,
}

impl QueueMetrics {
    /// Takes each event once, with the state after them.
    pub(super) fn follow(&mut self, events: &[Event], state: &SessionState) {
        if !are_wanted() {
            return;
        }
        for event in events {
            let Some(agent) = event.agent.filter(|&it| it != AgentId::MAIN) else { continue };
            match event.kind.agent_state() {
                Some(AgentState::Queued) => drop(self.queued_at.insert(agent, event.at)),
                Some(next) => {
                    if let Some(since) =
                        self.queued_at.remove(&agent).filter(|_| next == AgentState::Running)
                    {
                        event!(target: TARGET, Level::TRACE, histogram.deputize.queue.duration = event.at.since(since).as_secs_f64());
                    }
                }
                None => {}
            }
        }
        self.set(state.queue.len().try_into().unwrap_or(i64::MAX), state.running.into());
    }

    fn set(&mut self, queued: i64, running: i64) {
        let queued = queued - std::mem::replace(&mut self.queued, queued);
        let running = running - std::mem::replace(&mut self.running, running);
        if (queued, running) != (0, 0) {
            event!(target: TARGET, Level::TRACE, counter.deputize.delegates.queued = queued, counter.deputize.delegates.running = running);
        }
    }
}

impl Drop for QueueMetrics {
    fn drop(&mut self) {
        self.set(0, 0);
    }
}
