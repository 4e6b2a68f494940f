//! Models and checks for tests. They need no network, and work under tokio's paused time.
//!
//! ```
//! use deputize::model::Reply;
//! use deputize::testing::ScriptedModel;
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), deputize::Error> {
//! let spawn = json!({ "description": "sum", "prompt": "2 + 2?", "name": "adder", "run_in_background": false });
//! let model = ScriptedModel::new()
//!     .script("main", [Reply::call("Agent", spawn), Reply::text("It is 4.")])
//!     .script("adder", [Reply::text("4")]);
//!
//! let runtime = deputize::Runtime::builder().model(model.clone()).build()?;
//! let turn = runtime.session().start().await?.ask("What is 2 + 2?").await?;
//!
//! assert_eq!(turn.text(), "It is 4.");
//! model.assert_finished();
//! # Ok(())
//! # }
//! ```

#![expect(clippy::panic, reason = "a failed check fails its test")]

mod conformance;
mod replay;
mod scripted;

pub use conformance::check_journal;
#[doc(inline)]
pub use deputize_actors::replay::Rerun;
pub use replay::{Divergence, Replay, Replayed};
pub use scripted::{ScriptedModel, Step};

use crate::model::{DeltaSink, Message, Model, ModelError, ModelErrorKind, Reply, Request};

/// A model from an async closure, for behaviour that a script cannot give. Like a hosted API, it
/// refuses a transcript that is not valid.
pub fn model_fn<F>(reply: impl Fn(Request) -> F + Send + Sync + 'static) -> impl Model
where
    F: Future<Output = Result<Reply, ModelError>> + Send,
{
    FnModel(reply)
}

struct FnModel<R>(R);

impl<R, F> Model for FnModel<R>
where
    R: Fn(Request) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Reply, ModelError>> + Send,
{
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        check_transcript(request)
            .map_err(|fault| ModelError::new(ModelErrorKind::Rejected, fault))?;
        self.0(request.clone()).await
    }
}

/// A script cannot heed a reminder to report now, so its answer is the one that it would have given.
pub(crate) fn as_scripted(mut reply: Reply, request: &Request) -> Reply {
    reply.task_done |= request.must_report() && reply.calls.is_empty();
    reply
}

/// Each tool call must have one result, right after it, and the model must have something to answer.
pub(crate) fn check_transcript(request: &Request) -> Result<(), String> {
    let (agent, messages) = (request.agent(), request.messages());
    let invalid = |fault: &str| Err(format!("the transcript of {agent} is not valid: {fault}"));
    if !matches!(messages.first(), Some(Message::User(_))) {
        return invalid("it does not start with a user message");
    }
    if matches!(messages.last(), Some(Message::Assistant(_))) {
        return invalid("it ends with a reply");
    }
    for (before, after) in messages.iter().zip(messages.iter().skip(1)) {
        let calls =
            if let Message::Assistant(reply) = before { reply.calls.as_slice() } else { &[] };
        let results = if let Message::ToolResults(results) = after { &**results } else { &[] };
        if !calls.iter().map(|call| &call.id).eq(results.iter().map(|result| &result.id)) {
            return invalid("a reply's tool calls and the results after it do not match");
        }
    }
    Ok(())
}
