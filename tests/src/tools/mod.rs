//! The built-in tools, on real files, and tools of the host's own.

mod reading;
mod typed;

use std::path::Path;

use crate::support::*;

/// The results of these calls, each made in a reply of its own, by an agent of this definition.
async fn run_as(
    builder: RuntimeBuilder,
    definition: Definition,
    calls: &[(&str, Value)],
) -> Vec<String> {
    let replies = calls.iter().map(|(tool, arguments)| Reply::call(*tool, arguments));
    let model = ScriptedModel::new().script("a", replies).script("a", [say("done")]);
    let name = definition.name.to_string();
    let session = start_with(builder.model(model).agent(definition), "").await;
    session.spawn(name, "work").name("a").await.unwrap().outcome().await.unwrap();
    session.results("a").await
}

fn worker() -> Definition {
    Definition::new("worker", "Works")
}

async fn call(workspace: impl AsRef<Path>, tool: &str, arguments: Value) -> String {
    run_as(Runtime::builder().workspace(workspace.as_ref()), worker(), &[(tool, arguments)])
        .await
        .remove(0)
}
