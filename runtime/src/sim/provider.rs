//! The simulated provider, which all sessions share: its time, its tokens, its rates and its outages.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::faults::FaultInjector;
use super::journal::CheckedJournal;
use super::scenario::Settings;
use super::values::Count;
use super::{Dice, world};
use crate::model::{DeltaSink, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::testing::as_scripted;
use crate::{AgentId, Usage};

/// Decides what a model says, and for a recorded call how long that takes.
pub(super) type Behaviour = dyn Fn(&Settings, &Request, &mut Dice) -> SimulatedCall + Send + Sync;

#[derive(Clone, Debug)]
pub(super) struct SimulatedCall {
    pub(super) result: Result<Reply, ModelError>,
    /// If `None`, this is drawn, and so are the tokens of a reply that states none.
    pub(super) latency: Option<Duration>,
}

impl From<Reply> for SimulatedCall {
    fn from(reply: Reply) -> Self {
        Self { result: Ok(reply), latency: None }
    }
}

pub(super) struct SimulatedProvider {
    pub(super) settings: Settings,
    pub(super) behaviour: Arc<Behaviour>,
    pub(super) seed: u64,
    pub(super) injector: FaultInjector,
    pub(super) journal: CheckedJournal,
    pub(super) started: Instant,
    pub(super) stall_timeout: Duration,
    pub(super) minute: Mutex<Minute>,
}

/// What has been accepted since the clock last showed a whole minute.
#[derive(Default)]
pub(super) struct Minute {
    number: u64,
    requests: u64,
    tokens: u64,
}

impl Model for SimulatedProvider {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        self.journal.count_model_call();
        let (result, latency) = self.plan(request);
        self.admit(result.as_ref().map_or(0, |reply| reply.usage.total()))?;
        let mut left = latency.saturating_sub(self.injector.inject(request, latency).await?);
        // A slow model is streaming, not stalled.
        while left >= self.stall_timeout {
            world::pause(self.stall_timeout / 2).await;
            deltas.text("…");
            left = left.saturating_sub(self.stall_timeout / 2);
        }
        world::pause(left).await;
        result.map(|reply| as_scripted(reply, request))
    }
}

impl SimulatedProvider {
    fn plan(&self, request: &Request) -> (Result<Reply, ModelError>, Duration) {
        let mut dice = Dice::for_call(self.seed, request);
        let Settings { coordinator: lead, delegate, .. } = &self.settings;
        let (time, input, output) = match request.agent() {
            AgentId::MAIN => (lead.latency, lead.input_tokens, lead.output_tokens),
            _ => (delegate.latency, delegate.input_tokens, delegate.output_tokens),
        };
        let drawn = Duration::from_millis(time.draw(&mut dice).into());
        let usage = Usage::new(input.draw(&mut dice).into(), output.draw(&mut dice).into());
        match (self.behaviour)(&self.settings, request, &mut dice) {
            SimulatedCall { result: Ok(reply), latency: None } if reply.usage.total() == 0 => {
                (Ok(reply.usage(usage)), drawn)
            }
            SimulatedCall { result, latency } => (result, latency.unwrap_or(drawn)),
        }
    }

    fn admit(&self, tokens: u64) -> Result<(), ModelError> {
        let (provider, now) = (&self.settings.provider, self.started.elapsed());
        if provider
            .outages
            .iter()
            .map(toml::Spanned::get_ref)
            .any(|it| (it.from.0..it.to.0).contains(&now))
        {
            return Err(ModelError::new(ModelErrorKind::Unavailable, "503: a simulated outage"));
        }
        let (mut minute, number) = (self.minute.lock(), now.as_secs() / 60);
        if minute.number != number {
            *minute = Minute { number, ..Minute::default() };
        }
        let spent = |used, rate: Option<Count<1, { u32::MAX }>>| {
            rate.is_some_and(|rate| used >= u64::from(rate.0))
        };
        if spent(minute.requests, provider.requests_per_minute)
            || spent(minute.tokens, provider.tokens_per_minute)
        {
            let error = ModelError::new(ModelErrorKind::RateLimited, "429: a simulated rate limit");
            return Err(error.retry_after(Duration::from_mins(number + 1).saturating_sub(now)));
        }
        (minute.requests, minute.tokens) =
            (minute.requests + 1, minute.tokens.saturating_add(tokens));
        Ok(())
    }
}
