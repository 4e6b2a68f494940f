//! Replies of a given type.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Run, SpawnRequest};
use crate::{Error, Status};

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

/// Finds the value in a reply, or says why there is none.
pub(crate) type Reader = fn(&str) -> Result<Value, String>;

pub(crate) fn schema<T: JsonSchema>() -> Arc<Value> {
    Arc::new(deputize_actors::port::inline_schema::<T>().into())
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

/// JSON that fits a `T`: the whole reply, a fenced block, or what lies between the outermost brackets.
pub(crate) fn json_of<T: DeserializeOwned>(text: &str) -> Result<Value, String> {
    let fenced = text
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.trim_start_matches(char::is_alphabetic));
    let bracketed = [('{', '}'), ('[', ']')]
        .map(|(open, close)| text.get(text.find(open)?..=text.rfind(close)?));
    let candidates = std::iter::once(text).chain(fenced).chain(bracketed.into_iter().flatten());
    let mut misfit = None;
    for value in candidates.filter_map(|it| serde_json::from_str::<Value>(it).ok()) {
        match T::deserialize(&value) {
            Ok(_) => return Ok(value),
            Err(error) => drop(misfit.get_or_insert(error.to_string())),
        }
    }
    Err(misfit.unwrap_or_else(|| "it has no valid JSON".into()))
}
