//! Durable workflows.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../../docs/workflows.md"))]

mod ask;
mod attempts;
mod builder;
mod code;
mod driver;
mod flow;
mod handle;

use std::sync::Arc;

#[doc(inline)]
pub use deputize_actors::protocol::{
    Lifecycle, Memory, MemoryEntry, StepInfo, StepKind, StepStatus, WorkflowError, WorkflowStatus,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::ask::Ask;
pub(crate) use self::ask::Contexts;
pub(crate) use self::builder::LiveWorkflows;
pub use self::builder::WorkflowBuilder;
pub use self::code::Step;
pub use self::flow::Flow;
pub use self::handle::Workflow;

/// A value as the journal will give it back, or why it cannot be stored.
pub(crate) fn encode(value: &impl Serialize) -> Result<Arc<Value>, String> {
    // Nested as deep as an event nests it, since what is too deep to read would spoil the log.
    let text = serde_json::to_string(&[[[value]]]).map_err(|error| error.to_string())?;
    if text.len() > deputize_actors::protocol::MAX_REPLY_BYTES {
        return Err("it is past the limit of 16 MiB as JSON".into());
    }
    let mut stored: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
    Ok(Arc::new(stored.pointer_mut("/0/0/0").map(Value::take).unwrap_or_default()))
}

/// A first run decodes too, so that it sees just what a resumed one would.
fn decode<T: DeserializeOwned>(step: &str, value: &Value) -> Result<T, WorkflowError> {
    T::deserialize(value).map_err(|error| WorkflowError::Misfit {
        step: step.into(),
        cause: error.to_string().into(),
    })
}

/// What a workflow that has ended came to.
pub(crate) fn output_of<O: DeserializeOwned>(ended: Lifecycle) -> Result<O, crate::Error> {
    ended.cause.map_or(Ok(()), Err)?;
    Ok(decode("the workflow's output", &ended.output.unwrap_or_default())?)
}
