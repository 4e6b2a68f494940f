//! Steps that ask an agent.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use deputize_actors::protocol::WorkflowCommand;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::attempts::{Attempts, Done, Options, StepAttempt, step_options};
use super::{Flow, Memory, MemoryEntry, StepKind, WorkflowError, decode, encode};
use crate::runtime::session::Run;
use crate::runtime::session::typed::{self, Reader};
use crate::{AgentId, Error};

type Fetch = Box<dyn Fn(String) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// How the agents of some definitions fetch context for themselves, by name in lower case.
#[derive(Default)]
pub(crate) struct Contexts(BTreeMap<String, Fetch>);

impl Contexts {
    pub(crate) fn add<E: Display, F>(
        &mut self,
        definition: &str,
        fetch: impl Fn(String) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<String, E>> + Send + 'static,
    {
        let explain = |error: E| format!("its context could not be fetched: {error:#}");
        self.0.insert(
            definition.to_lowercase(),
            Box::new(move |request| {
                let fetching = fetch(request);
                Box::pin(async move { fetching.await.map_err(explain) })
            }),
        );
    }
}

impl fmt::Debug for Contexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A step that asks an agent, from [`Flow::ask`].
///
/// The agent sees its prompt, what it reads of the shared memory, any context, and the request. It
/// handles one request at a time, so give agents [names](Self::name) to run several of one definition
/// side by side.
#[must_use = "nothing is asked until this is awaited"]
pub struct Ask<T> {
    options: Options,
    request: Request,
    running: Option<BoxFuture<'static, Result<T, WorkflowError>>>,
}

#[derive(Clone, Debug)]
struct Request {
    flow: Flow,
    definition: String,
    author: Arc<str>,
    text: Arc<str>,
    context: Vec<String>,
    memory: Option<Memory>,
    schema: Option<Arc<Value>>,
    read: Reader,
    repairs: u32,
}

impl Ask<String> {
    pub(super) fn new(flow: Flow, options: Options, definition: String, text: String) -> Self {
        let request = Request {
            flow,
            author: definition.as_str().into(),
            definition,
            text: text.into(),
            context: Vec::new(),
            memory: None,
            schema: None,
            read: |text| Ok(text.into()),
            repairs: typed::REPAIRS,
        };
        Self { options, request, running: None }
    }

    /// Asks for a `T` rather than text. The agent is shown its JSON schema, and so is the provider
    /// where it takes one.
    pub fn typed<T: DeserializeOwned + JsonSchema>(self) -> Ask<T> {
        let request = Request {
            schema: Some(typed::schema::<T>()),
            read: typed::json_of::<T>,
            ..self.request
        };
        Ask { options: self.options, request, running: None }
    }
}

impl<T> Ask<T> {
    /// Names the agent, as the author of its entries. The default is its definition's name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.request.author = name.into().into();
        self
    }

    /// Sends text with the request that is not stored in the shared memory.
    pub fn context(mut self, text: impl Into<String>) -> Self {
        self.request.context.push(text.into());
        self
    }

    /// Sets how the shared memory is used, in place of the definition's choice.
    pub fn memory(mut self, memory: Memory) -> Self {
        self.request.memory = Some(memory);
        self
    }

    /// Sets how often, in each attempt, a [typed](Ask::typed) reply that does not fit is sent back.
    /// The default is twice.
    pub fn repairs(mut self, repairs: u32) -> Self {
        self.request.repairs = repairs;
        self
    }

    step_options!();
}

impl<T: DeserializeOwned + 'static> Future for Ask<T> {
    type Output = Result<T, WorkflowError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { options, request, running } = self.get_mut();
        running
            .get_or_insert_with(|| Box::pin(request.clone().run(options.clone())))
            .poll_unpin(context)
    }
}

impl<T> fmt::Debug for Ask<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ask").field(&self.options).field(&self.request).finish()
    }
}

impl Request {
    async fn run<T: DeserializeOwned>(self, options: Options) -> Result<T, WorkflowError> {
        let key = options.key.clone();
        let mut attempts = Attempts::new(&self.flow, options, StepKind::Agent)?;
        let agent_lock =
            self.flow.0.progress.lock().agent_locks.entry(self.author.clone()).or_default().clone();
        while let Some(attempt) = attempts.next().await {
            // Held until the reply is in the shared memory, so that the next request reads it.
            let Some(_held) = attempts.unless_stopped(agent_lock.lock()).await else { break };
            attempts.make(self.attempt(attempt)).await;
        }
        decode(&key, &*attempts.result()?)
    }

    async fn attempt(&self, attempt: StepAttempt) -> Result<Done, String> {
        let agent = match attempt.resumed.and_then(|step| step.delegate) {
            Some(agent) => agent,
            None => self.spawn(attempt.key).await?,
        };
        // From the state, so that a resume carries on in the middle of a repair.
        let progress = self.flow.query(move |state| state.progress(agent)).await;
        let (run, runs, definition) = progress.ok_or("its agent is missing")?;
        let task = Run::new(self.flow.0.session.clone(), agent, run);
        let (value, reply) =
            match typed::reply(task, self.repairs.saturating_sub(runs - 1), self.read).await {
                Err(Error::Suspended | Error::Journal(_) | Error::Internal(_)) => {
                    std::future::pending().await
                }
                answered => answered.map_err(|error| error.to_string())?,
            };
        let writes = self.memory.as_ref().unwrap_or(&definition.memory).writes();
        let memory = writes
            .then(|| Arc::new(MemoryEntry::new(self.author.clone(), self.text.clone(), reply)));
        Ok(Done { output: encode(&value)?, memory })
    }

    /// Each request gets a new thread, so that the shared memory is all that an agent remembers.
    async fn spawn(&self, key: Arc<str>) -> Result<AgentId, String> {
        let Self { definition, text, mut context, memory, schema, .. } = self.clone();
        if let Some(fetch) = self.flow.0.contexts.0.get(&definition.to_lowercase()) {
            context.push(fetch(text.to_string()).await?);
        }
        let ask = WorkflowCommand::AskAgent {
            step: key,
            definition,
            request: text,
            context,
            memory,
            reply_schema: schema,
        };
        let step = self.flow.command(ask).await.map_err(|refusal| refusal.to_string())?;
        step.and_then(|step| step.delegate).ok_or_else(|| "its agent is missing".into())
    }
}
