//! Language models, and the stream of their output.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, broadcast};
use tokio::time::{Instant, sleep_until};

use crate::protocol::{
    AgentId, MAX_REPLY_BYTES, ModelChange, ModelError, ModelErrorKind, RemoteTask, Reply, Request,
    Usage,
};

/// A call may think in silence, with keep-alives, for this many times `stall_timeout`.
const THINKING_STALLS: u32 = 12;

/// Answers requests.
///
/// Make one attempt and report how it went: retries, rate limits and the stall timer are the
/// runtime's. The future is dropped when its run is stopped. A panic restarts the agent.
///
/// ```
/// # use deputize_actors::{port::*, protocol::*};
/// struct Parrot;
///
/// impl Model for Parrot {
///     async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
///         let text = request.last_text().unwrap_or_default();
///         deltas.text(text);
///         Ok(Reply::text(text))
///     }
/// }
/// ```
pub trait Model: Send + Sync + 'static {
    /// Makes one call. A model that streams passes each piece to `deltas` as it comes.
    fn reply(
        &self,
        request: &Request,
        deltas: &DeltaSink,
    ) -> impl Future<Output = Result<Reply, ModelError>> + Send;
}

/// [`Model`] behind a pointer.
pub trait DynModel: Send + Sync {
    /// See [`Model::reply`].
    fn reply<'a>(
        &'a self,
        request: &'a Request,
        deltas: &'a DeltaSink,
    ) -> BoxFuture<'a, Result<Reply, ModelError>>;
}

impl<M: Model> DynModel for M {
    fn reply<'a>(
        &'a self,
        request: &'a Request,
        deltas: &'a DeltaSink,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(Model::reply(self, request, deltas))
    }
}

impl fmt::Debug for dyn DynModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Model")
    }
}

/// What a runtime knows of the models that a session could move to. It does no I/O.
pub trait ModelDirectory: fmt::Debug + Send + Sync {
    /// The move to a `PROVIDER:NAME` or an alias, or why that cannot be used.
    fn change_to(&self, model: &str) -> Result<ModelChange, String>;
}

/// A model for a runtime: a name such as `"anthropic:claude-sonnet-4-6"`, or any [`Model`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelChoice {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub own: Option<Arc<dyn DynModel>>,
}

impl From<String> for ModelChoice {
    fn from(name: String) -> Self {
        Self { name, own: None }
    }
}

impl From<&str> for ModelChoice {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

/// The model goes by the name `custom:model`.
impl<M: Model> From<M> for ModelChoice {
    fn from(model: M) -> Self {
        Self { name: "custom:model".into(), own: Some(Arc::new(model)) }
    }
}

/// A piece of a reply, as it is generated. Deltas are not stored, and those of a call that is
/// retried come again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Delta {
    /// The agent whose model wrote it.
    pub agent: AgentId,
    /// What it is a piece of.
    pub kind: DeltaKind,
    /// The piece.
    pub text: Arc<str>,
    /// The `seq` of the `model.requested` that it answers. A retry has another.
    pub model_call: u64,
    /// Its place among that call's deltas, from 0.
    #[doc(hidden)]
    #[serde(skip)]
    pub index: usize,
}

impl Delta {
    /// The part of a reply's text that was not streamed.
    #[doc(hidden)]
    pub fn rest(agent: AgentId, model_call: u64, text: &str) -> Self {
        Self { agent, kind: DeltaKind::Text, text: text.into(), model_call, index: 0 }
    }
}

/// The parts of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeltaKind {
    /// The reply's text.
    Text,
    /// The model's reasoning.
    Reasoning,
    /// The JSON of a tool call.
    Arguments,
}

/// Takes the pieces of one reply. They reach subscribers, and show that the call has not stalled.
pub struct DeltaSink {
    agent: AgentId,
    call: u64,
    pieces: AtomicUsize,
    is_withheld: AtomicBool,
    subscribers: Arc<OnceLock<broadcast::Sender<Delta>>>,
    progress: Mutex<Progress>,
    bytes: AtomicUsize,
    too_large: Notify,
    on_attach: Option<Box<dyn Fn(RemoteTask) + Send + Sync>>,
}

/// What a call has told of itself before its end.
#[derive(Default)]
struct Progress {
    last_content: Option<Instant>,
    last_thought: Option<Instant>,
    usage: Option<Usage>,
    warnings: Vec<String>,
    /// `None` unless spans or metrics are wanted.
    facts: Option<Box<CallFacts>>,
}

/// What a model knows of a call beside its reply, for spans and metrics.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "each is named as its attribute is")]
pub struct CallFacts {
    pub server_address: Option<String>,
    pub server_port: Option<u16>,
    pub stream: bool,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub response_id: Option<String>,
    pub response_model: Option<String>,
    pub reasoning_tokens: Option<u64>,
    pub first_chunk_at: Option<Instant>,
}

impl fmt::Debug for DeltaSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeltaSink").field("agent", &self.agent).finish_non_exhaustive()
    }
}

impl DeltaSink {
    /// The `seq` of the event that announced its call.
    #[doc(hidden)]
    pub fn call(&self) -> u64 {
        self.call
    }

    pub(crate) fn new(
        agent: AgentId,
        call: u64,
        subscribers: Arc<OnceLock<broadcast::Sender<Delta>>>,
    ) -> Self {
        let (progress, bytes, pieces, is_withheld, too_large) = Default::default();
        Self {
            agent,
            call,
            pieces,
            is_withheld,
            subscribers,
            progress,
            bytes,
            too_large,
            on_attach: None,
        }
    }

    /// Lets no more pieces reach subscribers. They still show that the call has not stalled.
    #[doc(hidden)]
    pub fn withhold(&self) {
        self.is_withheld.store(true, Ordering::Relaxed);
    }

    pub(crate) fn on_attach(&mut self, report: impl Fn(RemoteTask) + Send + Sync + 'static) {
        self.on_attach = Some(Box::new(report));
    }

    /// Has the session record which remote task this call waits for.
    #[doc(hidden)]
    pub fn attach(&self, task: RemoteTask) {
        if let Some(report) = &self.on_attach {
            report(task);
        }
    }

    /// Shows that the call has not stalled, though it has nothing to pass on.
    #[doc(hidden)]
    pub fn alive(&self) {
        let (mut progress, now) = (self.progress.lock(), Instant::now());
        progress.last_content = Some(now);
        if let Some(facts) = &mut progress.facts {
            facts.first_chunk_at.get_or_insert(now);
        }
    }

    /// Whether anyone would get a piece that was passed on now.
    #[doc(hidden)]
    pub fn is_watched(&self) -> bool {
        self.subscribers.get().is_some_and(|it| it.receiver_count() > 0)
    }

    pub(crate) fn want_facts(&self) {
        self.progress.lock().facts = Some(Box::default());
    }

    /// Lets `tell` fill in what it knows, if anyone wants that.
    #[doc(hidden)]
    pub fn facts(&self, tell: impl FnOnce(&mut CallFacts)) {
        self.progress.lock().facts.as_deref_mut().map(tell);
    }

    pub(crate) fn take_facts(&self) -> Option<Box<CallFacts>> {
        self.progress.lock().facts.take()
    }

    /// Shows that the model is thinking, though it streams none of it. That holds off the stall timer
    /// until the call has taken twelve times `stall_timeout`.
    pub fn thinking(&self) {
        self.progress.lock().last_thought = Some(Instant::now());
    }

    /// Says what the call has used so far, which is counted even if it then fails or stalls.
    pub fn used(&self, usage: Usage) {
        self.progress.lock().usage = Some(usage);
    }

    /// Has the session record a warning about this call.
    #[doc(hidden)]
    pub fn warn(&self, message: String) {
        self.progress.lock().warnings.push(message);
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.progress.lock().warnings)
    }

    /// Gives a failure that names no usage what the call had reported.
    pub(crate) fn count_usage(&self, mut error: ModelError) -> ModelError {
        error.usage = error.usage.or_else(|| self.progress.lock().usage.map(Box::new));
        error
    }

    /// Passes on a piece of the reply's text.
    pub fn text(&self, text: &str) {
        self.push(DeltaKind::Text, text);
    }

    /// Passes on a piece of any part of the reply.
    pub fn push(&self, kind: DeltaKind, text: &str) {
        if !text.trim().is_empty() {
            self.alive();
        }
        if self.bytes.fetch_add(text.len(), Ordering::Relaxed) + text.len() > MAX_REPLY_BYTES {
            self.too_large.notify_one();
        } else if !text.is_empty() && !self.is_withheld.load(Ordering::Relaxed) {
            let (agent, call, index) =
                (self.agent, self.call, self.pieces.fetch_add(1, Ordering::Relaxed));
            if let Some(subscribers) = self.subscribers.get() {
                // An error means only that every subscriber has gone.
                let _ = subscribers.send(Delta {
                    agent,
                    kind,
                    text: text.into(),
                    model_call: call,
                    index,
                });
            }
        }
    }

    /// Resolves when the reply has stalled or grown too large.
    pub(crate) async fn fault(&self, stall_timeout: Duration) -> ModelError {
        let mut since = Instant::now();
        let longest_thinking = stall_timeout.saturating_mul(THINKING_STALLS);
        let last_thought_allowed = since + longest_thinking.saturating_sub(stall_timeout);
        loop {
            tokio::select! {
                biased;
                () = self.too_large.notified() => return ModelError::too_large(),
                () = sleep_until(since + stall_timeout) => {}
            }
            let Progress { last_content, last_thought, .. } = *self.progress.lock();
            let last = last_content.max(last_thought.map(|at| at.min(last_thought_allowed)));
            let Some(later) = last.filter(|&last| last > since) else {
                let message = if last_thought.is_some_and(|at| at > since) {
                    let waited = humantime::format_duration(longest_thinking);
                    format!(
                        "the model still thought after {waited} ({THINKING_STALLS} times stall_timeout)"
                    )
                } else {
                    let waited = humantime::format_duration(stall_timeout);
                    format!("the model sent nothing for {waited} (stall_timeout)")
                };
                return ModelError::new(ModelErrorKind::Stalled, message);
            };
            since = later;
        }
    }
}
