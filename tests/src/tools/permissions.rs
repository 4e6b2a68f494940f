//! The ceiling, patterns, approval and hooks.

use deputize::hook::{Approval, Hook, ToolUse};
use deputize::tool::ToolError;

use super::{bash, read, run_as, worker};
use crate::support::*;

fn put(path: &str) -> Value {
    json!({ "file_path": path, "content": "text" })
}

#[tokio::test]
async fn by_default_agents_can_only_read() {
    let project = folder(&[]);

    let results =
        run_as(Runtime::builder().workspace(project.path()), worker(), &[("Write", put("a.txt"))])
            .await;

    assert_eq!(
        results,
        [
            "Not run: you have no tool \"Write\". Your tools: Glob, Grep, Read, nap, SendMessage, AskParent."
        ]
    );
    assert_has!(Runtime::builder().allow("Wrte").build().unwrap_err(), "did you mean \"Write\"");
}

#[tokio::test]
async fn g4_a_call_above_the_ceiling_is_denied_at_once_when_nobody_can_answer() {
    let project = folder(&[]);
    let builder = Runtime::builder().workspace(project.path()).allow("Write(docs/**)");

    let results =
        run_as(builder, worker(), &[("Write", put("docs/a.md")), ("Write", put("docs/../b.rs"))])
            .await;

    assert_eq!(results[0], "Created docs/a.md.");
    assert_has!(results[1], "nobody is there to ask", "Allowed: Write(docs/**).");
}

#[tokio::test]
async fn g11_one_approver_answers_for_every_depth_and_only_for_what_is_above_the_ceiling() {
    let (project, asked) = (folder(&[]), Arc::new(Mutex::new(Vec::new())));
    let writes = |names: [&str; 3]| {
        names.into_iter().fold(Reply::default(), |reply, name| reply.and_call("Write", put(name)))
    };
    let model = ScriptedModel::new()
        .script("a", [spawn_and_wait("deep"), say("ok")])
        .script("deep", [writes(["free.txt", "yes.txt", "no.txt"]), say("ok")]);
    let record = asked.clone();
    let builder = Runtime::builder()
        .workspace(project.path())
        .model(model)
        .allow("Write(free.txt)")
        .approver(move |call| {
            let path = call.arguments["file_path"].as_str().unwrap();
            record.lock().push(format!("{} {} {path}", call.context.origin().label(), call.tool));
            std::future::ready(if path == "yes.txt" {
                Approval::Allow
            } else {
                Approval::Deny("Not that one.".into())
            })
        });
    let session = start_with(builder, "max_depth=2 max_concurrent=1").await;

    session.hire("a").await.outcome().await.unwrap();

    assert_eq!(*asked.lock(), ["deep Write yes.txt", "deep Write no.txt"]);
    assert_eq!(
        session.results("deep").await[2],
        "Not run: the host denied this call. Not that one."
    );
    assert_eq!(
        (read(project.path().join("yes.txt")).as_str(), project.path().join("no.txt").exists()),
        ("text", false)
    );
}

#[tokio::test]
async fn an_approver_cannot_widen_an_agents_own_list() {
    let builder = Runtime::builder().approver(|_| async { Approval::Allow });
    let calls = [bash("true"), Reply::call("Write", put("a"))].map(|it| it.calls[0].clone());
    let calls: Vec<_> =
        calls.iter().map(|it| (&*it.name, serde_json::from_str(&it.arguments).unwrap())).collect();

    let results = run_as(builder, worker().tools(["Bash(ls:*)"]), &calls).await;

    assert_has!(results[0], "does not allow this call. Allowed: Bash(ls:*).");
    assert_has!(results[1], "you have no tool");
}

struct Censor(Arc<Mutex<Vec<&'static str>>>);

impl Hook for Censor {
    async fn before_tool(&self, _: &ToolUse) -> Result<(), ToolError> {
        self.0.lock().push("before tool");
        Ok(())
    }

    async fn after_tool(&self, _: &ToolUse, output: &mut String) {
        *output = output.to_uppercase();
    }

    async fn before_model(&self, request: &Request) -> Result<(), ModelError> {
        self.0.lock().push("before model");
        if request.last_text() == Some("forbidden") { Err(rejection()) } else { Ok(()) }
    }

    async fn after_model(&self, _: &Request, reply: &mut Reply) {
        reply.text = reply.text.replace("secret", "…").into();
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_see_and_change_calls_before_they_are_recorded() {
    let (seen, model) =
        (Arc::default(), ScriptedModel::new().script("main", [nap(1), say("the secret")]));
    let session =
        start_with(led_by_all_tools(model.clone()).hook(Censor(Arc::clone(&seen))), "").await;

    assert_eq!(session.ask("go").await.unwrap().text(), "the …");

    assert_eq!(session.results("main").await, ["RESTED"]);
    assert_eq!(*seen.lock(), ["before model", "before tool", "before model"]);
    assert_has!(session.ask("forbidden").await.unwrap_err(), "bad request");
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn a_turns_own_tool_is_gone_when_the_turn_ends() {
    let held = Arc::new(());
    let captured = held.clone();
    let tool = Tool::from_fn("once", "Is here today", move |(): ()| {
        std::future::ready(Ok(Arc::strong_count(&captured)))
    });
    let model = ScriptedModel::new()
        .script(
            "main",
            [
                spawn_and_wait("a").and_call("once", "{}"),
                say("one"),
                Reply::call("once", "{}"),
                say("two"),
            ],
        )
        .script("a", [Reply::call("once", "{}"), say("ok")]);
    let session = start(model, "").await;

    session.ask("go").tool(tool).await.unwrap();

    assert_eq!(Arc::strong_count(&held), 1);
    session.ask("again").await.unwrap();
    assert_eq!([&session.results("main").await[1], &session.results("a").await[0]], ["2", "2"]);
    assert_has!(session.results("main").await[2], "you have no tool");
}

#[tokio::test]
async fn a_denial_may_name_a_program_by_its_path() {
    let calls =
        ["./deploy.sh now", "env /bin/true"].map(|command| ("Bash", json!({ "command": command })));
    let definition = worker().deny(["Bash(./deploy.sh:*)", "Bash(/bin/true)"]);
    let workspace = folder(&[]);

    for result in run_as(super::trusting(&workspace), definition, &calls).await {
        assert_has!(result, "does not allow this call");
    }
}
