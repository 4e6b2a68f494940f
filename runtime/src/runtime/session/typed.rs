//! Replies of a given type.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use deputize_actors::protocol::{find_json, inline_schema, read_json};
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{AskRequest, Run, SpawnRequest, Updates};
use crate::{Error, Failure, Status};

/// How often a reply that does not fit is sent back, unless the host says otherwise.
pub(crate) const REPAIRS: u32 = 2;

/// Spawns a delegate when it is awaited, and gives its reply as a `T`.
///
/// The agent is shown the type's JSON schema, and so is the provider where it takes one. A reply that
/// does not fit is sent back to the agent with the reason.
#[must_use = "nothing is spawned until this is awaited"]
pub struct TypedRequest<T> {
    spawn: SpawnRequest,
    repairs: u32,
    reply: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + JsonSchema> TypedRequest<T> {
    pub(super) fn new(mut spawn: SpawnRequest) -> Self {
        spawn.spawn.reply_schema = Some(schema::<T>());
        Self { spawn, repairs: REPAIRS, reply: PhantomData }
    }

    /// Sets how often a reply that does not fit is sent back. The default is twice.
    pub fn repairs(self, repairs: u32) -> Self {
        Self { repairs, ..self }
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for TypedRequest<T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (value, _) = reply(self.spawn.await?, self.repairs, json_of::<T>).await?;
            T::deserialize(value).map_err(|error| Error::Internal(error.to_string().into()))
        })
    }
}

impl<T> fmt::Debug for TypedRequest<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedRequest").field("spawn", &self.spawn).finish_non_exhaustive()
    }
}

/// Prompts the coordinator when it is awaited, and gives the turn's answer as a `T`.
///
/// The schema is stored with the prompt, so it holds across a pause or a restart too. The text of the turn
/// is then the JSON of a `T`.
#[must_use = "nothing is asked until this is awaited"]
pub struct TypedAsk<T> {
    ask: AskRequest,
    answer: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + JsonSchema> TypedAsk<T> {
    pub(super) fn new(ask: AskRequest) -> Self {
        Self { ask: ask.schema(inline_schema::<T>().into()), answer: PhantomData }
    }

    /// As [`AskRequest::stream`]. The answer is the text of the `turn.finished` that ends it.
    pub async fn stream(self) -> Result<Updates, Error> {
        self.ask.stream().await
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for TypedAsk<T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let ask = self.ask.into_future();
        Box::pin(async move {
            let turn = ask.await.map_err(as_misfit)?;
            read_json(turn.text())
                .map_err(|cause| Error::Misfit { cause, reply: turn.text().into() })
        })
    }
}

/// So that one error stands for an answer that does not fit, whoever was asked.
fn as_misfit(error: Error) -> Error {
    if let Error::Incomplete(turn) = &error
        && let Some(outcome) = turn.coordinator()
        && let Status::Failed { failure: Failure::Misfit, cause, .. } = &outcome.status
    {
        let cause = cause.split_once(": ").map_or(&**cause, |(_, detail)| detail).into();
        return Error::Misfit { cause, reply: outcome.text.clone() };
    }
    error
}

impl<T> fmt::Debug for TypedAsk<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedAsk").field("ask", &self.ask).finish_non_exhaustive()
    }
}

/// Finds the value in a reply, or says why there is none.
pub(crate) type Reader = fn(&str) -> Result<Value, String>;

pub(crate) fn schema<T: JsonSchema>() -> Arc<Value> {
    Arc::new(inline_schema::<T>().into())
}

/// The value in a run's reply, and the reply's text.
pub(crate) async fn reply(
    mut task: Run,
    mut repairs: u32,
    read: Reader,
) -> Result<(Value, Arc<str>), Error> {
    loop {
        let outcome = task.outcome().await?;
        if outcome.status != Status::Completed {
            return Err(Error::Unanswered(Box::new(outcome)));
        }
        match read(&outcome.text) {
            Ok(value) => return Ok((value, outcome.text)),
            Err(cause) if repairs == 0 => return Err(Error::Misfit { cause, reply: outcome.text }),
            Err(cause) => {
                let message = deputize_actors::prompt::system::answer_misfit(&cause);
                task = task.session.run(task.session.send(task.agent(), message).await?);
                repairs -= 1;
            }
        }
    }
}

/// The JSON in a reply that fits a `T`.
pub(crate) fn json_of<T: DeserializeOwned>(text: &str) -> Result<Value, String> {
    find_json(text, |json| read_json::<T>(json).and_then(|_| read_json(json)))
}
