//! The one way to a provider, shared by every session of a runtime: its cooldown and its rates.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::port::{DeltaSink, DynModel};
use crate::protocol::{Message, ModelError, ModelErrorKind, Reply, Request};

const MINUTE: Duration = Duration::from_mins(1);
/// The cooldown after a 429 that names no wait. Even a call with no retry window sits this out.
const DEFAULT_COOLDOWN: Duration = Duration::from_secs(1);
/// Past this, asking again is a better way to learn whether the provider is back.
const LONGEST_COOLDOWN: Duration = Duration::from_hours(1);

/// What may be sent to a provider in any sixty seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    /// Requests.
    pub requests: Option<NonZeroU64>,
    /// Input and output tokens. A call is counted by an estimate until its usage is known.
    pub tokens: Option<NonZeroU64>,
}

/// A provider, behind its cooldown and rate limits.
#[derive(Debug)]
pub struct Gateway {
    model: Arc<dyn DynModel>,
    rates: Rates,
    cooldown: Mutex<Option<Instant>>,
    /// Fair, so that calls pass the rate limit in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    window: Mutex<Window>,
}

/// The calls of the last minute.
#[derive(Debug, Default)]
struct Window {
    calls: VecDeque<(Instant, u64)>,
    /// How many calls have left the window, which turns a call's number into its index.
    expired: usize,
    tokens: u128,
}

/// Leave to make one call.
#[derive(Debug)]
pub(super) struct Admission(Option<usize>);

impl Gateway {
    /// Puts a model behind these rates.
    pub fn new(model: Arc<dyn DynModel>, rates: Rates) -> Self {
        let (cooldown, window) = (Mutex::default(), Mutex::default());
        Self { model, rates, cooldown, queue: tokio::sync::Mutex::default(), window }
    }

    /// Waits until the request may be sent. A cooldown longer than `patience` is an error at once.
    pub(super) async fn admit(
        &self,
        request: &Request,
        patience: Duration,
    ) -> Result<Admission, ModelError> {
        let give_up_at = Instant::now() + patience.max(DEFAULT_COOLDOWN);
        self.cool_down(give_up_at).await?;
        if self.rates == Rates::default() {
            return Ok(Admission(None));
        }
        let bytes =
            request.system().len() + request.messages().iter().map(Message::bytes).sum::<usize>();
        let tokens = bytes as u64 / 4;
        let _first_in_line = self.queue.lock().await;
        loop {
            self.cool_down(Instant::now() + patience.max(DEFAULT_COOLDOWN)).await?;
            let entered = self.window.lock().enter(self.rates, tokens);
            match entered {
                Ok(number) => return Ok(Admission(Some(number))),
                // A call that settles below its estimate makes room sooner, so look again.
                Err(full_until) => {
                    sleep_until(full_until.min(Instant::now() + DEFAULT_COOLDOWN)).await;
                }
            }
        }
    }

    /// Makes the call, under the stall timer.
    pub(super) async fn call(
        &self,
        Admission(number): Admission,
        request: &Request,
        deltas: &DeltaSink,
        stall_timeout: Duration,
    ) -> Result<Reply, ModelError> {
        let result = tokio::select! {
            biased;
            result = self.model.reply(request, deltas) => result,
            fault = deltas.fault(stall_timeout) => Err(fault),
        };
        match (&result, number) {
            (Ok(reply), Some(number)) if reply.usage.total() > 0 => {
                self.window.lock().correct(number, reply.usage.total());
            }
            (Err(error), _) if error.kind == ModelErrorKind::RateLimited => {
                let wait = error.retry_after.unwrap_or(DEFAULT_COOLDOWN).min(LONGEST_COOLDOWN);
                let mut cooldown = self.cooldown.lock();
                *cooldown = (*cooldown).max(Some(Instant::now() + wait));
            }
            _ => {}
        }
        result
    }

    async fn cool_down(&self, give_up_at: Instant) -> Result<(), ModelError> {
        loop {
            let Some(until) = *self.cooldown.lock() else { return Ok(()) };
            let left = until.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            if until > give_up_at {
                let message =
                    "the provider answered 429 to another call, and is still cooling down";
                return Err(ModelError::new(ModelErrorKind::RateLimited, message).retry_after(left));
            }
            sleep(left).await;
        }
    }
}

impl Window {
    /// Counts a call and gives its number, or says when the oldest call will leave.
    fn enter(&mut self, rates: Rates, tokens: u64) -> Result<usize, Instant> {
        let now = Instant::now();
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

    fn correct(&mut self, number: usize, tokens: u64) {
        let index = number.checked_sub(self.expired);
        if let Some((_, counted)) = index.and_then(|index| self.calls.get_mut(index)) {
            self.tokens = self.tokens + u128::from(tokens) - u128::from(*counted);
            *counted = tokens;
        }
    }
}
