//! What the host gives a session, and which tools its agents have.

use deputize::hook::{Decision, Hook, ToolUse};
use deputize::journal::MemoryJournal;
use deputize::model::{Provider, ToolCall};
use deputize::tool::ToolError;

use crate::support::*;

struct Tenant(&'static str);

fn whose() -> Tool {
    Tool::with_context("whose", "Says whose it is", |(): (), call| async move {
        Ok(format!(
            "{} on {}",
            call.get::<Tenant>().ok_or("nobody's")?.0.len(),
            call.labels()["plan"]
        ))
    })
}

#[tokio::test(start_paused = true)]
async fn tools_hooks_and_rules_read_the_context_which_is_neither_shown_nor_stored() {
    struct Watch(Arc<Mutex<Vec<&'static str>>>);
    impl Hook for Watch {
        async fn before_tool(&self, call: &ToolUse) -> Result<(), ToolError> {
            self.0.lock().extend(call.context.get::<Tenant>().map(|_| "tool"));
            Ok(())
        }
        async fn before_model(&self, request: &Request) -> Result<(), ModelError> {
            self.0.lock().extend(request.get::<Tenant>().map(|_| "model"));
            Ok(())
        }
    }
    let (seen, call) = (Arc::new(Mutex::new(Vec::new())), || Reply::call("whose", "{}"));
    let model = ScriptedModel::new().script("main", [call(), say("Done"), call(), say("Done")]);
    let tool = whose()
        .ask_when(|_: Value, call| call.get::<Tenant>().is_none_or(|it| it.0 != "secret-acme"));
    let builder = Runtime::builder().model(model.clone()).tool(tool).coordinator_calls_tools(true);
    let runtime = builder.hook(Watch(seen.clone())).journal(MemoryJournal::new()).build().unwrap();
    let session = runtime
        .session()
        .id("s")
        .label("plan", "gold")
        .context(Tenant("secret-acme"))
        .await
        .unwrap();
    session.ask("Whose?").await.unwrap();
    assert_eq!(*seen.lock(), ["model", "tool", "model"]);
    session.suspend().await;

    let session = runtime.resume("s").context(Tenant("secret")).await.unwrap();
    assert_fits!(session.ask("And now?").await, Err(Error::Paused(_)));
    session.decide(1, Decision::approve(), "a test").await.unwrap();
    session.quiet().await.unwrap();
    let results = [1, 3].map(|index| model.requests()[index].last_results()[0].content.to_string());
    assert_eq!(results, ["11 on gold", "6 on gold"]);
    assert!(
        !format!("{:?}{:?}", model.requests(), Log::of(&session.view()).await.0).contains("secret")
    );
}

#[tokio::test(start_paused = true)]
async fn a_turns_own_tool_can_be_given_again_after_a_restart() {
    let pay =
        || Tool::from_fn("pay", "Pays", |(): ()| async { Ok("Paid") }).ask_when(|_: Value, _| true);
    let model =
        ScriptedModel::new().script("main", [Reply::call("pay", "{}"), say("Done"), say("Next")]);
    let session =
        start_with(Runtime::builder().model(model.clone()).journal(MemoryJournal::new()), "").await;
    assert_fits!(session.ask("Pay").tool(pay()).await, Err(Error::Paused(_)));
    session.suspend().await;

    let resumed = session.runtime.open(session.id().as_str()).turn_tool(pay()).await.unwrap();
    resumed.decide(1, Decision::approve(), "a test").await.unwrap();
    resumed.quiet().await.unwrap();
    resumed.ask("More").await.unwrap();
    assert_eq!(&*model.requests()[1].last_results()[0].content, "Paid");
    assert!(!tool_names(&model.requests()[2]).contains(&"pay"));
}

#[tokio::test(start_paused = true)]
async fn each_session_can_have_its_own_model_and_instructions() {
    let model = || {
        model_fn(|request| async move {
            Ok(match (request.agent(), request.last_results()) {
                (AgentId::MAIN, []) => spawn_and_wait("a"),
                (AgentId::MAIN, [result, ..]) => say(result.content.to_string()),
                _ => say(format!(
                    "{} {}",
                    request.model(),
                    request.system().ends_with("Speak French.")
                )),
            })
        })
    };
    let builder = Runtime::builder().model(model()).provider("other", Provider::custom(model()));
    let runtime = builder.journal(MemoryJournal::new()).build().unwrap();
    runtime
        .open("own")
        .model("other:big")
        .instructions("Speak French.")
        .await
        .unwrap()
        .suspend()
        .await;
    assert_has!(
        runtime.open("own").await.unwrap().ask("Go").await.unwrap().text(),
        "other:big true"
    );
    assert_has!(
        runtime.open("usual").await.unwrap().ask("Go").await.unwrap().text(),
        "custom:model false"
    );
    assert_fits!(runtime.open("bad").model("nobody:big").await, Err(Error::Model { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_runtime_without_file_tools_reads_nothing_and_its_coordinator_can_have_the_hosts() {
    let model = ScriptedModel::new()
        .script("main", [spawn_and_wait("a"), say("Done")])
        .script("a", [Reply::call("Read", json!({ "file_path": ".env" })), say("Done")]);
    let workspace = folder(&[(".env", "KEY=hunter2")]);
    let builder =
        || Runtime::builder().model(model.clone()).workspace(workspace.path()).without_file_tools();
    assert_fits!(builder().allow("Bash").build(), Err(Error::Tool { .. }));
    let session =
        start_with(builder().allow("*").deny("Read(.env)").coordinator_calls_tools(true), "").await;
    session.ask("Go").await.unwrap();
    assert_has!(session.results("a").await[0], "you have no tool");
    for request in model.requests() {
        let names = tool_names(&request);
        assert!(names.contains(&"nap"));
        assert!(
            ["Read", "Glob", "Grep", "Write", "Edit", "Bash", "Worktree"]
                .iter()
                .all(|it| !names.contains(it)),
            "{names:?}"
        );
    }
    assert_eq!(
        session.view().setup().await.unwrap().delegates().map(|it| &*it.name).collect::<Vec<_>>(),
        ["general-purpose"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_hook_sees_and_can_refuse_delegation_under_its_real_name() {
    struct Gate(Arc<Mutex<Vec<String>>>);
    impl Hook for Gate {
        async fn before_delegation(
            &self,
            request: &Request,
            call: &ToolCall,
        ) -> Result<(), ToolError> {
            self.0.lock().push(format!("{} {}", request.agent(), call.name));
            if call.arguments.contains("spy") { Err("No spies".into()) } else { Ok(()) }
        }
    }
    let (seen, calls) = (Arc::new(Mutex::new(Vec::new())), Reply::call("Task", foreground("spy")));
    let model = ScriptedModel::new()
        .script(
            "main",
            [
                calls
                    .and_call("Glob", json!({ "pattern": "none" }))
                    .and_call("Agent", foreground("a")),
                say("Done"),
            ],
        )
        .script("a", [say("Found")]);
    let session = start_with(Runtime::builder().model(model).hook(Gate(seen.clone())), "").await;
    session.ask("Go").await.unwrap();
    assert_eq!(*seen.lock(), ["main Agent", "main Agent"]);
    assert_has!(session.results("main").await[0], "No spies");
    assert_eq!(session.log().await.count("agent.spawned"), 2);
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_are_named_by_their_field() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Order {
        lines: Vec<std::collections::BTreeMap<String, u8>>,
    }
    let order = Tool::from_fn("order", "Orders", |it: Order| async move { Ok(it.lines.len()) });
    let calls = Reply::call("order", json!({ "lines": [{}, { "count": -1 }] }))
        .and_call("order", "{}")
        .and_call("Agent", json!({ "prompt": "Go", "effort": "huge" }));
    let session = start_with(
        led_by_all_tools(ScriptedModel::new().script("main", [calls, say("Done")])).tool(order),
        "",
    )
    .await;
    session.ask("Go").await.unwrap();
    for (result, field) in session.results("main").await.iter().zip([
        "`lines[1].count`",
        "missing field `lines`",
        "`effort`",
    ]) {
        assert_has!(result, field);
        assert!(!result.contains("column"), "{result}");
    }
}
