//! Durable workflows.

mod agents;
mod control;
mod resume;
mod typed;

use deputize::journal::MemoryJournal;
use deputize::model::ModelChoice;
use deputize::workflow::{Flow, Memory, Workflow, WorkflowError};
use futures::future::try_join_all;

use crate::support::*;

const SPECIALISTS: [&str; 3] = ["weather", "activity", "budget"];

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Selection {
    specialists: Vec<String>,
}

async fn plan(flow: Flow, city: String) -> Result<String, WorkflowError> {
    let Selection { specialists } = flow.ask("select", "selector", &city).typed().await?;
    try_join_all(specialists.iter().map(|name| flow.ask(name, name, &city))).await?;
    flow.ask("brief", "summariser", "Sum up").memory(Memory::shared().by(specialists)).await
}

fn team(model: impl Into<ModelChoice>) -> RuntimeBuilder {
    let builder = Runtime::builder().model(model).journal(MemoryJournal::new());
    let builder = builder.agent(Definition::new("selector", "Selects").memory(Memory::none()));
    SPECIALISTS
        .into_iter()
        .chain(["summariser"])
        .fold(builder, |it, name| it.agent(Definition::new(name, "Advises")))
}

/// Scripts in which each specialist takes so many seconds, and all are selected.
fn scripts(seconds: &[u64]) -> ScriptedModel {
    let selection = json!({ "specialists": SPECIALISTS[..seconds.len()], "reason": "ROUTING" });
    let model = ScriptedModel::new()
        .script("selector", [say(selection.to_string())])
        .script("summariser", [say("the brief")]);
    SPECIALISTS.iter().zip(seconds).fold(model, |model, (name, &time)| {
        model.script(*name, [after(time, say(format!("{name} says")))])
    })
}

/// Starts, or attaches to, the workflow `w`.
async fn begin<O, F>(
    runtime: &Runtime,
    code: impl FnOnce(Flow) -> F + Send + 'static,
) -> Workflow<O>
where
    O: serde::Serialize + serde::de::DeserializeOwned,
    F: Future<Output = Result<O, WorkflowError>> + Send + 'static,
{
    runtime.workflow("test").id("w").start(|flow, ()| code(flow), ()).await.unwrap()
}

async fn log(runtime: &Runtime) -> Log {
    Log::of(&runtime.view("w").await.unwrap()).await.checked()
}
