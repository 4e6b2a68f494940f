//! What the fuzz targets share. `tests/fuzz/run` runs them.

use deputize::model::{Reply, ToolCall};
use deputize::testing::ScriptedModel;
use deputize::{Definition, RuntimeBuilder};

/// Runs a future in virtual time.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
    tokio.expect("a runtime").block_on(work)
}

/// Has a delegate make one call, and gives the call as the kernel took it. `None` if the runtime is refused.
pub fn call(
    builder: RuntimeBuilder,
    worker: Definition,
    tool: &str,
    arguments: &str,
) -> Option<ToolCall> {
    let mut reply = Reply::default();
    reply.calls.push(ToolCall::new("1", tool, arguments));
    let model = ScriptedModel::new().script("a", [reply, Reply::text("Done.")]);
    block_on(async {
        let runtime = builder.model(model.clone()).agent(worker).build().ok()?;
        let session = runtime.session().set("approval_timeout", "1s").start().await.ok()?;
        session.spawn("worker", "Work.").name("a").await.ok()?.outcome().await.expect("an outcome");
        model.requests().last()?.messages().iter().find_map(|message| match message {
            deputize::model::Message::Assistant(reply) => reply.calls.first().cloned(),
            _ => None,
        })
    })
}
