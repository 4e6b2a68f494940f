//! The one way to a provider, shared by every session of a runtime: its rates, and each model's cooldown.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::machine::Outage;
use crate::port::{DeltaSink, DynModel};
use crate::protocol::{Message, ModelError, ModelErrorKind as Kind, ModelName, Reply, Request};

const MINUTE: Duration = Duration::from_mins(1);
/// The cooldown after a 429 that names no wait. Even a call with no retry window sits this out.
const DEFAULT_COOLDOWN: Duration = Duration::from_secs(1);
/// Past this, asking again is a better way to learn whether the provider is back.
const LONGEST_COOLDOWN: Duration = Duration::from_hours(1);
/// A failure this long after the last is the start of another outage.
const OUTAGE_GAP: Duration = Duration::from_mins(5);

/// What may be sent to a provider in any sixty seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    /// Requests.
    pub requests: Option<NonZeroU64>,
    /// Input and output tokens. A call is counted by an estimate until its usage is known.
    pub tokens: Option<NonZeroU64>,
}

/// A provider, behind its cooldowns and rate limits.
#[derive(Debug)]
pub struct Gateway {
    model: Arc<dyn DynModel>,
    rates: Rates,
    /// The models whose last call failed, or that are cooling down. Providers limit each model apart.
    troubles: Mutex<BTreeMap<ModelName, Trouble>>,
    /// Fair, so that calls pass the rate limit in the order in which they came. Each waits first in
    /// its model's line, so that a model's cooldown holds up no other.
    model_lines: Mutex<BTreeMap<ModelName, Arc<tokio::sync::Mutex<()>>>>,
    line: tokio::sync::Mutex<()>,
    window: Mutex<Window>,
}

#[derive(Debug, Default)]
struct Trouble {
    cooldown: Option<Instant>,
    /// The first and the last of the failures since it last answered.
    failures: Option<(Instant, Instant)>,
}

/// The calls of the last minute.
#[derive(Debug, Default)]
struct Window {
    calls: VecDeque<(Instant, u64)>,
    /// How many calls have left the window, which turns a call's number into its index.
    expired: usize,
    tokens: u128,
    /// How many tokens recent calls have used beyond their transcripts: tools, and the reply.
    overhead: u64,
}

/// Leave to make one call.
#[derive(Debug)]
pub(super) struct Admission(Option<Entry>);

/// A call's place in the window.
#[derive(Clone, Copy, Debug)]
struct Entry {
    number: usize,
    transcript_tokens: u64,
}

impl Gateway {
    /// Puts a model behind these rates.
    pub fn new(model: Arc<dyn DynModel>, rates: Rates) -> Self {
        let (troubles, model_lines, line, window) = Default::default();
        Self { model, rates, troubles, model_lines, line, window }
    }

    /// Waits until the request may be sent. A cooldown longer than `patience` is an error at once.
    /// `on_hold` hears when a wait under known rates begins and ends.
    pub(super) async fn admit(
        &self,
        request: &Request,
        patience: Duration,
        on_hold: impl Fn(bool),
    ) -> Result<Admission, ModelError> {
        if !self.is_paced() {
            self.cool_down(request.model(), patience.max(DEFAULT_COOLDOWN)).await?;
            return Ok(Admission(None));
        }
        // Rates are for a minute, so a cooldown no longer than that is only a wait for one's turn.
        let mut turn = Box::pin(self.wait_for_turn(request, patience.max(MINUTE)));
        if let std::task::Poll::Ready(at_once) = futures::poll!(&mut turn) {
            return at_once;
        }
        on_hold(true);
        let admission = turn.await;
        on_hold(false);
        admission
    }

    /// Makes the call, under the stall timer.
    pub(super) async fn call(
        &self,
        Admission(entry): Admission,
        request: &Request,
        deltas: &DeltaSink,
        stall_timeout: Duration,
    ) -> Result<Reply, ModelError> {
        let result = tokio::select! {
            biased;
            result = self.model.reply(request, deltas) => result,
            fault = deltas.fault(stall_timeout) => Err(fault),
        };
        let reply = result.map_err(|error| deltas.count_usage(error));
        let reply = reply.inspect_err(|error| self.note_failure(request.model(), error))?;
        if let Some(trouble) = self.troubles.lock().get_mut(request.model()) {
            trouble.failures = None;
        }
        if let Some(entry) = entry.filter(|_| reply.usage.total() > 0) {
            self.window.lock().correct(entry, reply.usage.total());
        }
        Ok(reply)
    }

    pub(super) fn outage(&self, model: &ModelName) -> Outage {
        let failures = self.troubles.lock().get(model).and_then(|it| it.failures);
        Outage {
            lasted: failures.map_or(Duration::ZERO, |(first, _)| first.elapsed()),
            is_paced: self.is_paced(),
        }
    }

    fn is_paced(&self) -> bool {
        self.rates != Rates::default()
    }

    fn note_failure(&self, model: &ModelName, error: &ModelError) {
        if !matches!(
            error.kind,
            Kind::Unavailable | Kind::RateLimited | Kind::Stalled | Kind::Unreachable
        ) {
            return;
        }
        let (now, mut troubles) = (Instant::now(), self.troubles.lock());
        let trouble = troubles.entry(model.clone()).or_default();
        let going_on = trouble.failures.filter(|&(_, last)| now < last + OUTAGE_GAP);
        trouble.failures = Some((going_on.map_or(now, |(first, _)| first), now));
        if error.kind == Kind::RateLimited {
            let wait = error.retry_after.unwrap_or(DEFAULT_COOLDOWN).min(LONGEST_COOLDOWN);
            trouble.cooldown = trouble.cooldown.max(Some(now + wait));
        }
    }

    async fn wait_for_turn(
        &self,
        request: &Request,
        patience: Duration,
    ) -> Result<Admission, ModelError> {
        let bytes =
            request.system().len() + request.messages().iter().map(Message::bytes).sum::<usize>();
        let (model, transcript_tokens) = (request.model(), bytes as u64 / 4);
        let model_line = self.model_lines.lock().entry(model.clone()).or_default().clone();
        let _first_for_its_model = model_line.lock().await;
        loop {
            self.cool_down(model, patience).await?;
            let _first_in_line = self.line.lock().await;
            while self.cooldown(model).is_zero() {
                let entered = self.window.lock().enter(self.rates, transcript_tokens);
                match entered {
                    Ok(number) => return Ok(Admission(Some(Entry { number, transcript_tokens }))),
                    // A call that settles below its estimate makes room sooner, so look again.
                    Err(full_until) => {
                        sleep_until(full_until.min(Instant::now() + DEFAULT_COOLDOWN)).await;
                    }
                }
            }
        }
    }

    /// What is left of a model's cooldown.
    fn cooldown(&self, model: &ModelName) -> Duration {
        let until = self.troubles.lock().get(model).and_then(|it| it.cooldown);
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    async fn cool_down(&self, model: &ModelName, mut patience: Duration) -> Result<(), ModelError> {
        loop {
            let left = self.cooldown(model);
            if left.is_zero() {
                return Ok(());
            }
            if left > patience {
                let message =
                    format!("{model} answered 429 to another call, and is still cooling down");
                return Err(ModelError::new(Kind::RateLimited, message).retry_after(left));
            }
            sleep(left).await;
            if !self.is_paced() {
                patience = patience.saturating_sub(left);
            }
        }
    }
}

impl Window {
    /// Counts a call and gives its number, or says when the oldest call will leave.
    fn enter(&mut self, rates: Rates, transcript_tokens: u64) -> Result<usize, Instant> {
        let (now, tokens) = (Instant::now(), transcript_tokens.saturating_add(self.overhead));
        while let Some((_, tokens)) = self.calls.pop_front_if(|(at, _)| *at + MINUTE <= now) {
            self.expired += 1;
            self.tokens -= u128::from(tokens);
        }
        let full = rates.requests.is_some_and(|max| self.calls.len() as u64 >= max.get())
            || rates.tokens.is_some_and(|max| self.tokens + u128::from(tokens) > max.get().into());
        // An empty window takes any call, or one larger than the rate would wait for ever.
        if let Some((oldest, _)) = self.calls.front().filter(|_| full) {
            return Err(*oldest + MINUTE);
        }
        self.calls.push_back((now, tokens));
        self.tokens += u128::from(tokens);
        Ok(self.expired + self.calls.len() - 1)
    }

    fn correct(&mut self, Entry { number, transcript_tokens }: Entry, tokens: u64) {
        let overhead = tokens.saturating_sub(transcript_tokens);
        self.overhead = if self.overhead == 0 {
            overhead
        } else {
            self.overhead - self.overhead / 8 + overhead / 8
        };
        let index = number.checked_sub(self.expired);
        if let Some((_, counted)) = index.and_then(|index| self.calls.get_mut(index)) {
            self.tokens = self.tokens + u128::from(tokens) - u128::from(*counted);
            *counted = tokens;
        }
    }
}
