//! A simulated provider, which all sessions share: its time, its tokens, its rates and its outages.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::faults::FaultInjector;
use super::journal::CheckedJournal;
use super::models::{Models, SimulatedModel, Timing};
use super::prefix::Input;
use super::recording::RecordedCall;
use super::scenario::{Provider, Settings};
use super::server::Server;
use super::values::Count;
use super::{Dice, world};
use crate::Usage;
use crate::model::{DeltaSink, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::testing::as_scripted;

/// Decides what a model says, and for a recorded call how long that took.
pub(super) type Behaviour = dyn Fn(&Settings, &Request, &mut Dice) -> SimulatedCall + Send + Sync;

#[derive(Clone, Debug)]
pub(super) struct SimulatedCall {
    pub(super) result: Result<Reply, ModelError>,
    /// If `None`, its time is the scenario's, and so are the tokens of a reply that states none.
    pub(super) recorded: Option<RecordedCall>,
}

impl From<Reply> for SimulatedCall {
    fn from(reply: Reply) -> Self {
        Self { result: Ok(reply), recorded: None }
    }
}

pub(super) struct SimulatedProvider {
    pub(super) settings: Settings,
    pub(super) own: Provider,
    pub(super) models: Arc<Models>,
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

/// How a call is to go.
struct Plan<'a> {
    result: Result<Reply, ModelError>,
    /// On a server that has no other call.
    time: Duration,
    server: Option<&'a Server>,
    /// Whether its prefix goes into the cache.
    is_cached: bool,
}

impl Model for SimulatedProvider {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        self.journal.count_model_call();
        let model = self.models.get(request.model());
        let Plan { result, time, server, is_cached } = self.plan(request, model);
        let usage = result.as_ref().map_or_else(|_| Usage::default(), |reply| reply.usage);
        self.admit(usage.total())?;
        let _in_flight = model.map(|model| model.take_call(usage));
        let mut left = time.saturating_sub(self.injector.inject(request, time).await?);
        if let Some(server) = server {
            Box::pin(self.serve(server, left, request, deltas)).await;
        } else {
            // A slow model is streaming, not stalled.
            while left >= self.stall_timeout {
                world::pause(self.stall_timeout / 2).await;
                deltas.text("…");
                left = left.saturating_sub(self.stall_timeout / 2);
            }
            world::pause(left).await;
        }
        model.iter().filter(|_| is_cached).for_each(|model| model.cache.lock().keep(request));
        result.map(|reply| as_scripted(reply, request))
    }
}

impl SimulatedProvider {
    fn plan<'a>(&self, request: &Request, model: Option<&'a SimulatedModel>) -> Plan<'a> {
        let (mut dice, role) =
            (Dice::for_call(self.seed, request), self.settings.role(request.agent()));
        let drawn = Duration::from_millis(role.latency.draw(&mut dice).into());
        let [input, output] =
            [role.input_tokens, role.output_tokens].map(|it| it.draw(&mut dice).into());
        let SimulatedCall { mut result, recorded } =
            (self.behaviour)(&self.settings, request, &mut dice);
        let timing = model.map_or(&Timing::Given, |it| &it.timing);

        let mut is_cached = false;
        if let Ok(Reply { usage, .. }) = &mut result {
            let (thread, pays_to_write) = match (&recorded, timing) {
                (None, _) if usage.total() == 0 => {
                    *usage = Usage::new(input, output);
                    (Input::grown(&self.settings, request, &mut dice), true)
                }
                (Some(recorded), Timing::Tokens(..)) => {
                    (recorded.input(request), usage.cache_write_tokens > 0)
                }
                _ => (None, false),
            };
            if let Some(thread) = thread {
                let cache = model.map(|it| it.cache.lock()).filter(|it| it.is_on());
                is_cached = cache.is_some();
                let read = cache.map_or(0, |it| it.cached_tokens(request, thread));
                let written = if is_cached && pays_to_write { thread.tokens - read } else { 0 };
                *usage = Usage::new(thread.tokens, usage.output_tokens).cached(read, written);
            }
        }
        let (time, server) = match (timing, &result, recorded) {
            (Timing::Tokens(speed, server), Ok(reply), _)
                if reply.usage.total() > 0 || recorded.is_none() =>
            {
                (
                    Duration::try_from_secs_f64(speed.alone(reply.usage)).unwrap_or(Duration::MAX),
                    Some(server),
                )
            }
            (Timing::Shared(server), _, Some(recorded)) => (recorded.share, Some(server)),
            (_, _, recorded) => (recorded.map_or(drawn, |it| it.took), None),
        };
        Plan { result, time: time.min(world::PATIENCE), server, is_cached }
    }

    /// Nothing is streamed to a call that waits for a slot, so a long enough line stalls it.
    async fn serve(&self, server: &Server, time: Duration, request: &Request, deltas: &DeltaSink) {
        let arrived = Instant::now();
        let _slot = server.slot().await;
        self.journal.count_wait(request.session(), arrived.elapsed());
        let mut call = std::pin::pin!(server.serve(time));
        loop {
            deltas.alive();
            if tokio::time::timeout(self.stall_timeout / 2, &mut call).await.is_ok() {
                return;
            }
        }
    }

    fn admit(&self, tokens: u64) -> Result<(), ModelError> {
        let (provider, now) = (&self.own, self.started.elapsed());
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
